"""When each word is said, from where Whisper's decoder attends in the sound."""

from collections.abc import Sequence

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.vision.video import Span
from vsr_train.data.transcribe.sound import STEP_SECONDS, is_loud, loudness_of


def word_spans(
    attention: Floats, tokens_per_word: Sequence[int], loud: np.ndarray
) -> tuple[Span, ...] | None:
    """`attention` is (heads, tokens + 1, steps), with a last row for the end of the text.

    None if the sound is too short for so many tokens.
    """
    if attention.shape[1] > attention.shape[2]:
        return None
    contrast = (attention - attention.mean(axis=1, keepdims=True)) / (
        attention.std(axis=1, keepdims=True) + 1e-9
    )
    bounds = first_steps(contrast.mean(axis=0))[np.cumsum([0, *tokens_per_word])]
    spans = []
    for start, end in zip(bounds.tolist(), bounds[1:].tolist(), strict=False):
        # Every step belongs to some token, so a word takes in the silence beside it.
        if len(heard := start + np.flatnonzero(loud[start:end])):
            start, end = int(heard[0]), int(heard[-1]) + 1
        spans.append((round(start * STEP_SECONDS, 2), round(end * STEP_SECONDS, 2)))
    return tuple(spans)


def unexplained_share(sound: Floats, words: Sequence[Span]) -> float:
    """How much of what is loud lies in no word."""
    loud = is_loud(loudness_of(sound))
    total = max(int(loud.sum()), 1)
    for start, end in words:
        loud[round(start / STEP_SECONDS) : round(end / STEP_SECONDS)] = False
    return int(loud.sum()) / total


def first_steps(scores: Floats) -> np.ndarray:
    """Where each row starts, on the best path that takes the rows in order and gives each a step or more."""
    rows, steps = scores.shape
    best, entered = np.full(rows, -np.inf), np.zeros((steps, rows), bool)
    best[0] = scores[0, 0]
    for step in range(1, steps):
        from_above = np.concatenate([[-np.inf], best[:-1]])
        entered[step] = from_above > best
        best = np.maximum(from_above, best) + scores[:, step]
    starts, row = np.zeros(rows, int), rows - 1
    for step in range(steps - 1, 0, -1):
        if entered[step, row]:
            starts[row], row = step, row - 1
    return starts

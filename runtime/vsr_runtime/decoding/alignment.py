"""When each token, and so each word, was said."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.text.tokenizer import BLANK, BaseTokenizer

# CTC marks a word with a few spikes. The word itself reaches a little beyond them.
_MAX_REACH_FRAMES = 3.0
_EDGE_REACH_FRAMES = 1.0


def frames_needed(tokens: Sequence[int]) -> int:
    """CTC needs a frame per token, and a blank between twins."""
    return len(tokens) + sum(a == b for a, b in pairwise(tokens))


def align_tokens(log_probs: Floats, tokens: Sequence[int]) -> np.ndarray:
    """(tokens, 2): each token's first frame and the frame after its last, on the likeliest CTC path."""
    states = np.full(2 * len(tokens) + 1, BLANK)
    states[1::2] = tokens
    may_skip = states[2:] != states[:-2]
    scores = np.full(len(states), -np.inf)
    scores[0] = 0
    choices = np.full((3, len(states)), -np.inf)
    moves = np.empty((len(log_probs), len(states)), np.int8)
    for frame, emitted in enumerate(log_probs):
        choices[0], choices[1, 1:], choices[2, 2:] = (
            scores,
            scores[:-1],
            np.where(may_skip, scores[:-2], -np.inf),
        )
        moves[frame] = choices.argmax(axis=0)
        scores = choices.max(axis=0) + emitted[states]
    state = len(states) - 2 + int(scores[-2:].argmax())
    path = np.empty(len(log_probs), int)
    for frame in range(len(log_probs) - 1, -1, -1):
        path[frame] = state
        state -= int(moves[frame, state])
    token_states = np.arange(1, len(states), 2)
    return np.column_stack([path.searchsorted(token_states), path.searchsorted(token_states, side="right")])


def word_slices(tokens: Sequence[int], tokenizer: BaseTokenizer) -> list[slice]:
    starts = [index for index, token in enumerate(tokens) if index == 0 or tokenizer.starts_word(token)]
    words = (slice(start, end) for start, end in pairwise([*starts, len(tokens)]))
    # SentencePiece has a token that only starts a word, and nothing may follow it.
    return [word for word in words if tokenizer.spell(tokens[word])]


def word_spans(token_frames: np.ndarray, words: Sequence[slice], frames: int) -> Floats:
    """(words, 2) in frames. Neighbours meet halfway, unless there is a pause between them."""
    spans = np.array([(token_frames[word][0, 0], token_frames[word][-1, 1]) for word in words], float)
    reach = np.minimum((spans[1:, 0] - spans[:-1, 1]) / 2, _MAX_REACH_FRAMES)
    spans[:, 0] -= [_EDGE_REACH_FRAMES, *reach]
    spans[:, 1] += [*reach, _EDGE_REACH_FRAMES]
    return spans.clip(0, frames)

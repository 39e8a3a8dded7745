"""Speech that is no whole sentence, made from sentences: babble, false starts and unfinished ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vsr_calibration.staging import babble_runs
from vsr_train.data.footage import HeldFootage
from vsr_train.data.splicing import Segment, join, with_silence, word_segments
from vsr_train.data.training_clip import BABBLE, TrainingClip

_SHORTEST_BABBLE = 8


def disfluent(
    sentence: Callable[[], list[Segment]], takes: Sequence[TrainingClip], rng: np.random.Generator
) -> TrainingClip:
    """`sentence` draws one, and `takes` are the same speaker's timed ones."""
    words, kind = sentence(), rng.random()
    cut, usual = int(rng.integers(1, max(len(words), 2))), sum(one.end - one.start for one in words)
    if kind < 0.45:
        said = _babble(takes, int(rng.integers(_SHORTEST_BABBLE, max(usual, _SHORTEST_BABBLE) + 5)), rng)
    elif kind < 0.65:  # a word or two of something else
        end = cut + int(rng.integers(1, 3))
        said = [*words[:cut], *_babble(takes, int(rng.integers(_SHORTEST_BABBLE, 16)), rng), *words[end:]]
    elif kind < 0.78:  # a false start
        said = [*sentence()[: (cut + 1) // 2], *words][: len(words) + 1]
    else:
        said = words[:cut] if rng.random() < 0.7 else words[cut:] or words
    segments = with_silence(said, words[0], words[-1])
    # Without its silence, a take stays in the pose in which it broke off.
    return join(segments if rng.random() < 0.6 else segments[:-1])


def _babble(takes: Sequence[TrainingClip], frames: int, rng: np.random.Generator) -> list[Segment]:
    take = takes[int(rng.integers(len(takes)))]
    words = word_segments(take)
    first, end = words[0].start, max(words[-1].end, words[0].start + 1)
    if rng.random() < 0.25:  # one long run backwards has no cut, so that cuts cannot give babble away
        start = int(rng.integers(min(first + frames, end), end + 1)) - 1
        runs = [range(start, max(start - frames, first - 1), -1)]
    else:
        runs = babble_runs(take.crops, first, end, frames, rng)
    reverse = replace(take, footage=HeldFootage(take.crops[::-1], take.lips[::-1]))
    starts = [(take, run[0]) if run.step > 0 else (reverse, take.frames - 1 - run[0]) for run in runs]
    return [
        Segment(source, start, min(start + len(run), take.frames), BABBLE)
        for (source, start), run in zip(starts, runs, strict=True)
    ]

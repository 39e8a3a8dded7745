"""Speech that is no whole sentence, made from sentences: babble, false starts and unfinished ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vsr_train.data.footage import HeldFootage
from vsr_train.data.splicing import Segment, join, with_silence, word_segments
from vsr_train.data.takes import BABBLE, Take

_CANDIDATES = 8
_RUN_FRAMES = (3, 8)
_SHORTEST_BABBLE = 8


def disfluent(sentence: Callable[[], list[Segment]], takes: Sequence[Take], rng: np.random.Generator) -> Take:
    """`sentence` draws one, and `takes` are the same speaker's timed ones."""
    words, kind = sentence(), rng.random()
    cut, usual = int(rng.integers(1, max(len(words), 2))), sum(one.end - one.start for one in words)
    if kind < 0.45:
        said = babble(takes, int(rng.integers(_SHORTEST_BABBLE, max(usual, _SHORTEST_BABBLE) + 5)), rng)
    elif kind < 0.65:  # a word or two of something else
        end = cut + int(rng.integers(1, 3))
        said = [*words[:cut], *babble(takes, int(rng.integers(_SHORTEST_BABBLE, 16)), rng), *words[end:]]
    elif kind < 0.78:  # a false start
        said = [*sentence()[: (cut + 1) // 2], *words][: len(words) + 1]
    else:
        said = words[:cut] if rng.random() < 0.7 else words[cut:] or words
    segments = with_silence(said, words[0], words[-1])
    # Without its silence, a take stays in the pose in which it broke off.
    return join(segments if rng.random() < 0.6 else segments[:-1])


def babble(takes: Sequence[Take], frames: int, rng: np.random.Generator) -> list[Segment]:
    """Short runs of speech, joined where the mouths look alike. Or one long run, backwards."""
    if rng.random() < 0.25:  # it has no cut, so that cuts cannot give babble away
        return [_run(takes, frames, True, rng)]
    runs: list[Segment] = []
    while sum(one.end - one.start for one in runs) < frames:
        length, backwards = int(rng.integers(*_RUN_FRAMES)), bool(rng.random() < 0.5)
        candidates = [_run(takes, length, backwards, rng) for _ in range(_CANDIDATES if runs else 1)]
        runs.append(min(candidates, key=lambda one: one.jump_from(runs[-1]) if runs else 0))
    return runs


def _run(takes: Sequence[Take], frames: int, backwards: bool, rng: np.random.Generator) -> Segment:
    take = takes[int(rng.integers(len(takes)))]
    words = word_segments(take)
    first, last = words[0].start, max(words[-1].end, words[0].start + 1)
    start = int(rng.integers(first, max(last - frames, first) + 1))
    end = min(start + frames, last)
    if not backwards:
        return Segment(take=take, start=start, end=end, word=BABBLE)
    reverse = replace(take, footage=HeldFootage(take.crops[::-1], take.lips[::-1]))
    return Segment(take=reverse, start=take.frames - end, end=take.frames - start, word=BABBLE)

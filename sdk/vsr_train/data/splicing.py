"""New sentences cut together from a speaker's own words, so that word order teaches the network nothing.

A corpus says only some word pairs. A network that learns which ones fails on anyone who says the others.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.data.footage import HeldFootage
from vsr_train.data.training_clip import TrainingClip

WordClasses = Callable[[Sequence[str]], Sequence[Hashable]]
"""For each word of a sentence, its class. Words of one class may take each other's place."""

_CANDIDATES = 6
# A take in which the word has the same neighbours moves into and out of it as the new sentence should.
_CONTEXT_BONUS = 1.5
_JOIN_FRAMES = 3


@dataclass(frozen=True)
class Segment:
    """Frames `start` to `end` of a take. `word` is None for silence."""

    take: TrainingClip
    start: int
    end: int
    word: str | None = None
    neighbours: tuple[str | None, str | None] = (None, None)

    def jump_from(self, previous: "Segment") -> float:
        """How far the lips would leap at the cut, in crop pixels."""
        last = min(previous.end, previous.take.frames - 1)
        return float(np.abs(self.take.lips[self.start] - previous.take.lips[last]).mean())


def word_segments(take: TrainingClip) -> list[Segment]:
    assert take.spans is not None
    bounds, around = take.spans.round().astype(int).clip(0, take.frames - 1), [None, *take.words, None]
    return [
        Segment(
            take=take,
            start=start,
            end=end,
            word=around[index + 1],
            neighbours=(around[index], around[index + 2]),
        )
        for index, (start, end) in enumerate(bounds.tolist())
    ]


def with_silence(segments: Sequence[Segment], first: Segment, last: Segment) -> list[Segment]:
    """Between what came before `first` in its take, and what came after `last`."""
    return [Segment(first.take, 0, first.start), *segments, Segment(last.take, last.end, last.take.frames)]


class Splicer:
    """Holds one speaker's timed words by their class."""

    def __init__(self, takes: Sequence[TrainingClip], classes: WordClasses) -> None:
        self._classes = classes
        self._segments: dict[Hashable, dict[str, list[Segment]]] = defaultdict(partial(defaultdict, list))
        for take in takes:
            if take.spans is not None:
                for kind, word, segment in zip(
                    classes(take.words), take.words, word_segments(take), strict=True
                ):
                    self._segments[kind][word].append(segment)

    def sentence(self, like: TrainingClip, rng: np.random.Generator) -> list[Segment]:
        """As long as `like`, each word drawn evenly from its class."""
        choices = [self._segments[kind] for kind in self._classes(like.words)]
        words = [list(choice)[rng.integers(len(choice))] for choice in choices]
        chosen: list[Segment] = []
        for index, choice in enumerate(choices):
            before, word, after = [None, *words, None][index : index + 3]
            assert word is not None
            chosen.append(_choose(choice[word], chosen[-1] if chosen else None, (before, after), rng))
        return chosen


def _choose(
    segments: list[Segment], previous: Segment | None, around: Sequence[str | None], rng: np.random.Generator
) -> Segment:
    def cost(segment: Segment) -> float:
        context = sum(ours == theirs for ours, theirs in zip(segment.neighbours, around, strict=True))
        return -context if previous is None else 3 * segment.jump_from(previous) - _CONTEXT_BONUS * context

    # Among few takes, always picking the best would leave most of them unused.
    count = int(np.clip(len(segments) // 3, 1, _CANDIDATES))
    candidates: list[Segment] = [segments[index] for index in rng.integers(len(segments), size=count)]
    return min(candidates, key=cost)


def join(segments: Sequence[Segment]) -> TrainingClip:
    bounds = np.cumsum([0] + [one.end - one.start for one in segments])
    crops = np.concatenate([one.take.crops[one.start : one.end] for one in segments])
    lips = np.concatenate([one.take.lips[one.start : one.end] for one in segments])
    for before, after, at in zip(segments, segments[1:], bounds[1:], strict=False):
        if before.take is after.take and before.end == after.start:
            continue
        # Cross-fade with what each side really did beyond the cut.
        for offset in range(-(_JOIN_FRAMES // 2) - 1, _JOIN_FRAMES // 2 + 1):
            other, origin = (after.take, after.start) if offset < 0 else (before.take, before.end)
            if 0 <= at + offset < len(crops) and 0 <= origin + offset < other.frames:
                share = 0.5 - abs(offset + 0.5) / (_JOIN_FRAMES + 1)
                crops[at + offset] = crops[at + offset] * (1 - share) + other.crops[origin + offset] * share
                lips[at + offset] = lips[at + offset] * (1 - share) + other.lips[origin + offset] * share
    spoken = [one.word is not None for one in segments]
    spans: Floats = np.column_stack([bounds[:-1], bounds[1:]]).astype(np.float32)[spoken]
    words = tuple(one.word for one in segments if one.word is not None)
    return TrainingClip(
        name="spliced",
        footage=HeldFootage(crops, lips),
        words=words,
        speaker=segments[0].take.speaker,
        spans=spans,
    )

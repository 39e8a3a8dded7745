"""Builds books of many sizes from one person's takes, and tries the rest on them, for the verifier's fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from vsr_calibration import staging
from vsr_calibration.regression import NEAR_MISS, REAL_TALK, RIVAL, Example
from vsr_runtime.decoding.evidence import movement_evidence
from vsr_runtime.formats.takes import OTHER, Sample, TakeRecord
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.limits import FPS
from vsr_runtime.phrases.matcher import PhraseMatcher
from vsr_runtime.phrases.take_set import Exemplar, TakeSet
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.streaming.sampling import sample_of_speech
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.gaps import LONGEST_BRIDGE_FRAMES
from vsr_runtime.vision.lip_clip import LipClip

_BOOKS, _COMPOUND_BOOKS = 20, 12
_TAKES = (3, 4, 1, 3, 5, 4, 2, 3, 4, 3, 4)
_RIGHT = ("whole", "another day")
# How many of each kind a book is tried on.
_TRIES = {
    "whole": 20,
    "another day": 10,
    NEAR_MISS: 5,
    "half": 4,
    "inside other talk": 3,
    "chewing": 3,
    "a word lost": 2,
}
_LONGEST_WORD = int(1.2 * FPS)


@dataclass(frozen=True)
class _Tried:
    speech: Speech
    sample_at: Callable[[float], Sample]
    """At each pace."""


def phrase_examples(
    takes: Sequence[tuple[str, LipClip]], encode: Encode, first_number: int = 0
) -> Iterator[Example]:
    """A phrase that a book lacks is that person's other speech."""
    person = _Person(takes, encode)
    if len(person.texts) > 1:
        books = [*map(person.plain_book, range(_BOOKS)), *map(person.compound_book, range(_COMPOUND_BOOKS))]
        yield from (replace(one, clip=first_number + one.clip) for book in books for one in book)


class _Person:
    def __init__(self, takes: Sequence[tuple[str, LipClip]], encode: Encode) -> None:
        spoken = [(text, clip, speech) for text, clip in takes if (speech := speech_of(clip))]
        self.texts, self._encode = list(dict.fromkeys(text for text, *_ in spoken)), encode
        self._phrases = np.array([self.texts.index(text) for text, *_ in spoken])
        self._clips = [clip for _, clip, _ in spoken]
        self._bounds = [_bounds(speech, clip) for _, clip, speech in spoken]
        self._rng, self._staged = np.random.default_rng(0), cache(self._stage)

    def plain_book(self, number: int) -> Iterator[Example]:
        # Small books are the easier to fool, so each doubling of the size gets as many.
        size = min(round(len(self.texts) ** ((number + 0.5) / _BOOKS)), len(self.texts) - 1)
        phrases, count = self._rng.permutation(len(self.texts)).tolist(), _TAKES[number % len(_TAKES)]
        listed, has_other = phrases[:size], number % 5 == 4 and size + 1 < len(phrases)
        used = [take for phrase in phrases[: size + has_other] for take in self._some_of(phrase, count)]
        matcher = self._matcher([(self._phrases[take], self._staged(take, "whole")) for take in used], listed)
        for kind, tries in _TRIES.items():
            for is_listed in (True, False) if kind in _RIGHT else (True,):
                new = np.setdiff1d(np.flatnonzero(np.isin(self._phrases, listed) == is_listed), used)
                for take in self._rng.permutation(new)[:tries].tolist():
                    said = self.texts[self._phrases[take]] if kind in _RIGHT else None
                    is_known = self._phrases[take] in self._phrases[used]
                    named = kind if kind not in _RIGHT else RIVAL if is_known else REAL_TALK
                    yield from _examples(self._staged(take, kind), matcher, said, named, take)

    def compound_book(self, number: int) -> Iterator[Example]:
        """One phrase is joined from the words of two, and is then said with a third in place of one."""
        if len(self.texts) < 3:
            return
        kept, mate, *rest = self._rng.permutation(len(self.texts)).tolist()
        heads, count = self._some_of(kept, 99), _TAKES[number % len(_TAKES)]

        def joined(head: int, tail: int) -> _Tried | None:
            first, second = (head, tail)[:: 1 if number % 2 else -1]
            return self._tried(staging.joined(self._word(first, 0), self._word(second, 1)))

        own = list(map(joined, heads[: count + 4], self._some_of(mate, 99)))
        beside = [take for phrase in rest[1 : 1 + number % 5] for take in self._some_of(phrase, count)]
        book = [(kept, one) for one in own[:count]] + [
            (self._phrases[n], self._staged(n, "whole")) for n in beside
        ]
        listed, misses = (
            [phrase for phrase, _ in book],
            list(map(joined, heads[::-1], self._some_of(rest[0], 5 * (number % 2)))),
        )
        if number % 2:  # the user has said once that this near miss is no command
            matcher = self._matcher([*book, (rest[0], misses[0])], listed)
            for head, one in zip(heads[::-1][1:], misses[1:], strict=False):
                yield from _examples(one, matcher, None, RIVAL, head)
        else:
            matcher = self._matcher(book, listed)
        strangers = self._rng.permutation(np.flatnonzero(~np.isin(self._phrases, [kept, mate]))).tolist()
        for head, one in zip(heads[count:], own[count:], strict=False):
            yield from _examples(one, matcher, self.texts[kept], NEAR_MISS, head)
        for head, tail in zip(2 * heads[count : count + 4], strangers, strict=False):
            yield from _examples(joined(head, tail), matcher, None, NEAR_MISS, head)

    def _some_of(self, phrase: int, count: int) -> list[int]:
        """One is left over to try."""
        own = self._rng.permutation(np.flatnonzero(self._phrases == phrase))
        return list(own[: min(count, max(len(own) - 1, 1))].tolist())

    def _word(self, take: int, side: int) -> LipClip:
        """A short take whole, or the first or second half of a long one."""
        clip, (first, end) = self._clips[take], self._bounds[take]
        cuts = (0, (first + end) // 2, len(clip))
        return (
            clip.between(first, end) if end - first <= _LONGEST_WORD else clip.between(*cuts[side : side + 2])
        )

    def _matcher(self, takes: Sequence[tuple[int, _Tried | None]], listed: Sequence[int]) -> PhraseMatcher:
        samples = [
            (int(phrase) if phrase in listed else OTHER, one.sample_at(1.0)) for phrase, one in takes if one
        ]
        own = [Exemplar(TakeRecord(phrase, sample.duration), sample.frames) for phrase, sample in samples]
        return PhraseMatcher(
            TakeSet(own), {phrase: self.texts[phrase] for phrase, _ in samples if phrase != OTHER}
        )

    def _stage(self, take: int, kind: str) -> _Tried | None:
        clip, (first, end), rng = self._clips[take], self._bounds[take], self._rng
        middle, other = (
            (first + end) // 2,
            int(rng.choice(np.flatnonzero(self._phrases != self._phrases[take]))),
        )
        talk, side = self._clips[other].between(*self._bounds[other]), int(rng.integers(2))
        swapped = (clip.between(0, middle), talk.between(len(talk) // 2, len(talk)))
        if side:
            swapped = (talk.between(0, len(talk) // 2 + 1), clip.between(middle, len(clip)))
        stagings = {
            "whole": lambda: staging.part_of(clip, 0, len(clip)) if take % 2 else clip,
            "another day": lambda: staging.another_day(clip, rng),
            NEAR_MISS: lambda: staging.joined(*swapped),
            "half": lambda: staging.part_of(clip, *(first, middle, end)[side : side + 2]),
            "inside other talk": lambda: staging.joined(*[talk, clip.between(first, end)][:: 2 * side - 1]),
            "chewing": lambda: staging.chewing(clip, first, end, rng),
            "a word lost": lambda: staging.with_gap(clip, (first + middle) // 2, LONGEST_BRIDGE_FRAMES - 1),
        }
        return self._tried(stagings[kind]())

    def _tried(self, clip: LipClip) -> _Tried | None:
        if (speech := speech_of(clip)) is None:
            return None
        return _Tried(speech, cache(partial(sample_of_speech, speech, self._encode, "")))


def _examples(
    tried: _Tried | None, matcher: PhraseMatcher, said: str | None, kind: str, clip: int
) -> Iterator[Example]:
    if tried is not None and matcher.allowed:
        found = matcher.hypotheses(tried.sample_at(1.0), tried.sample_at)[0]
        seen = movement_evidence(found.words, tried.speech.moving, tried.speech.made_up)
        found = replace(found, evidence={**found.evidence, **seen}, start=None)
        yield Example(found, [one.word for one in found.words] if found.text == said else None, kind, clip)


def _bounds(speech: Speech, clip: LipClip) -> tuple[int, int]:
    moves = speech.ticks[speech.moving] + round((speech.start - clip.start) * FPS)
    return max(int(moves[0]) - 2, 0), int(moves[-1]) + 1

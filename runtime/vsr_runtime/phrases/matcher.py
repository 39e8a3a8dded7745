"""Matches a span to a user's own phrases by the lips alone, and says how well it matches."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from vsr_runtime.decoding.hypothesis import MOST_ALTERNATIVES, Evidence, Hypothesis, timed_words
from vsr_runtime.decoding.transcript import Alternative
from vsr_runtime.decoding.verifier import logistic
from vsr_runtime.formats.calibration import OWN_PHRASES
from vsr_runtime.formats.takes import OTHER, Sample
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.pruning import ENOUGH_TAKES
from vsr_runtime.phrases.take_set import (
    LEAST_SPREAD,
    Exemplar,
    TakeSet,
    measures,
    nearest_by_phrase,
    soft_minimum,
)
from vsr_runtime.phrases.warping import Warping
from vsr_runtime.text.normalisation import spoken_words

_TEMPERATURE = 0.03
_PART, _LONGER, _SHORTLIST = 0.6, 1.3, 4
_PACE_STEP = 1.6
Retime = Callable[[float], Sample]
"""The same span, played this many times as fast and encoded again."""


class Matcher(Protocol):
    @property
    def mode(self) -> str: ...

    @property
    def allowed(self) -> Mapping[int, str]: ...

    def match(
        self, encoding: Encoding, moving: np.ndarray, sample: Sample | None, retime: Retime
    ) -> list[Hypothesis]:
        """The nearest phrase that may be said, and anything nearer that may not."""


@dataclass(frozen=True)
class PhraseMatcher:
    takes: TakeSet
    allowed: Mapping[int, str]
    """The text of each phrase that may be said."""
    mode = OWN_PHRASES

    def match(
        self, encoding: Encoding, moving: np.ndarray, sample: Sample | None, retime: Retime
    ) -> list[Hypothesis]:
        assert sample is not None
        return self.hypotheses(sample, retime, first=max(int(moving.argmax()) - 1, 0))

    def hypotheses(
        self, sample: Sample, retime: Retime | None = None, first: int = 0, without: int | None = None
    ) -> list[Hypothesis]:
        """The speech starts at frame `first`. The phrase `without` is taken not to be in the book."""
        spoken = found = _Match(self.takes, sample.frames, sample.duration, without)
        # Features change with pace, which no warping undoes. So the span is encoded again at the takes' pace.
        if retime and abs(steps := round(spoken.pace(spoken.ranking[0]) / math.log(_PACE_STEP))) == 1:
            retimed = _Match(self.takes, retime(_PACE_STEP**steps).frames, sample.duration, without)
            found = min(spoken, retimed, key=lambda match: min(match.distances.values()))
        best = [phrase for phrase in found.ranking if phrase in self.allowed][:1]
        alternatives = ranked(found.distances, self.allowed, _TEMPERATURE)
        shortest = min(take.record.duration for take in self.takes.takes)
        return [
            replace(
                self._hypothesis(phrase, found.evidence(phrase), first, sample.duration),
                alternatives=alternatives,
                has_speech=2 * sample.duration >= shortest,
                start=self._start(spoken) if phrase in best else None,
            )
            for phrase in dict.fromkeys([*best, found.ranking[0]])
        ]

    def _hypothesis(self, phrase: int, evidence: Evidence, first: int, duration: int) -> Hypothesis:
        text = self.allowed.get(phrase, "")
        words = spoken_words(text) or ("?",)
        # Lips alone do not say where a word ends, so the words share the time by their letters.
        letters = np.cumsum([0, *map(len, words)])
        bounds = first + duration * letters / letters[-1]
        return Hypothesis(
            mode=OWN_PHRASES,
            text=text,
            words=timed_words(words, np.column_stack([bounds[:-1], bounds[1:]]), [1.0] * len(words)),
            evidence=evidence,
            allowed=phrase in self.allowed,
            is_verifiable=len(self.takes.takes) > 1,
            may_go_on=starts_another(text, self.allowed),
        )

    def _start(self, spoken: "_Match") -> Hypothesis | None:
        """The beginning of a longer phrase, as long as this span, that matches it best."""
        takes = self.takes.takes
        longer = [
            take
            for take in takes
            if take.record.phrase in self.allowed and take.record.duration > _LONGER * spoken.duration
        ]
        if not longer:
            return None
        shortlist = sorted(longer, key=lambda take: spoken.to_start_of(takes.index(take)))[:_SHORTLIST]
        starts = [_part(take, spoken.duration / take.record.duration) for take in shortlist]
        match = _Match(self.takes, spoken.frames, spoken.duration, None, starts)
        return self._hypothesis(match.ranking[0], match.evidence(match.ranking[0]), 0, spoken.duration)


class _Match:
    """One sample against a book's takes, or against `parts` of them."""

    def __init__(
        self,
        book: TakeSet,
        frames: np.ndarray,
        duration: int,
        without: int | None,
        parts: Sequence[Exemplar] = (),
    ) -> None:
        self._book, self.frames, self.duration, self._takes = book, frames, duration, parts or book.takes
        self._query, self._owners = book.embed(frames), np.array([one.record.phrase for one in self._takes])
        embedded = np.stack([book.embed(part.frames) for part in parts]) if parts else book.embedded
        self._warping = Warping(self._query, embedded)
        each = np.where(
            self._owners == without, np.inf, self._warping.distances * (1 if parts else book.handicaps)
        )
        self.nearest = nearest_by_phrase(each, self._owners)
        self.distances = {phrase: soft_minimum(each[own]) for phrase, own in self.nearest.items()}
        self.ranking = sorted(self.distances, key=self.distances.__getitem__)

    def pace(self, phrase: int) -> float:
        """The log of this span's duration over the phrase's."""
        own = self.nearest[phrase] if phrase == OTHER else np.flatnonzero(self._owners == phrase).tolist()
        return math.log(self.duration / np.median([self._takes[index].record.duration for index in own]))

    def to_start_of(self, take: int) -> float:
        """Roughly, from the alignment with the whole take."""
        end = math.ceil(len(self._query) * self.duration / self._takes[take].record.duration)
        return float(self._warping.totals[-1, end, take] / (len(self._query) + end))

    def evidence(self, phrase: int) -> Evidence:
        book, nearest, distances = self._book, self.nearest[phrase], self._warping.distances
        # Decoys: the nearest take backwards, which stands for other speech, and its first and last parts.
        closest = self._takes[nearest[0]]
        decoys = (closest.frames[::-1], _part(closest, _PART).frames, _part(closest, -_PART).frames)
        reversal, prefix, suffix = Warping(self._query, np.stack(list(map(book.embed, decoys)))).distances
        rival = min([reversal, *(self.distances[other] for other in self.ranking[:2] if other != phrase)])
        (distance, worst), spread, pace = (
            measures(self._warping, nearest),
            book.spread(phrase),
            self.pace(phrase),
        )
        has_few = book.takes_behind_spread(phrase) < ENOUGH_TAKES
        # A cosine distance is a squared chord. Chords vary alike for steady and unsteady speakers.
        chord = math.sqrt(distance)
        return {
            "over_book_spread": chord - math.sqrt(book.book_spread[0]),
            "over_phrase_spread": chord - math.sqrt(spread[0]),
            "cohort_shift": book.cohort_shift(phrase, distances) if self._takes is book.takes else 0.0,
            "worst_stretch": worst,
            "stretch_over_spread": worst - spread[1],
            "rival_share": float(logistic((self.distances[phrase] - rival) / _TEMPERATURE)),
            "part_margin": float(distances[nearest[0]] - min(prefix, suffix)),
            "shorter": max(-pace, 0),
            "longer": max(pace - math.log(_PACE_STEP), 0),
            # A spread that rests on too few takes runs high, by a share of itself.
            "few_takes": has_few * float(spread[0] - LEAST_SPREAD[0]),
        }


def ranked(
    distances: Mapping[int, float], allowed: Mapping[int, str], temperature: float
) -> tuple[Alternative, ...]:
    least = min(distances.values())
    weights = {phrase: math.exp((least - distance) / temperature) for phrase, distance in distances.items()}
    order = sorted(allowed.keys() & distances.keys(), key=distances.__getitem__)[:MOST_ALTERNATIVES]
    return tuple(Alternative(allowed[phrase], weights[phrase] / sum(weights.values())) for phrase in order)


def starts_another(text: str, allowed: Mapping[int, str]) -> bool:
    start = "".join(spoken_words(text))
    return any(other != text and "".join(spoken_words(other)).startswith(start) for other in allowed.values())


def _part(take: Exemplar, share: float) -> Exemplar:
    """Its first frames, or its last if `share` is negative."""
    count, duration = (math.ceil(abs(share) * one) for one in (len(take.frames), take.record.duration))
    frames = take.frames[:count] if share > 0 else take.frames[-count:]
    return Exemplar(replace(take.record, duration=duration), frames)

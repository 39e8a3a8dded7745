"""Matches a span to a user's own phrases by the lips alone, and says how well it matches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vsr_runtime.decoding.hypothesis import MOST_ALTERNATIVES, Evidence, Hypothesis, timed_words
from vsr_runtime.decoding.transcript import Alternative
from vsr_runtime.formats.calibration import OWN_PHRASES
from vsr_runtime.formats.takes import OTHER, Sample
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.take_set import DETOUR, TakeSet
from vsr_runtime.phrases.warping import warp_path, warped_distances
from vsr_runtime.text.normalisation import spoken_words

_TEMPERATURE = 0.03
_PART, _STRETCH = 0.6, 5
_SHORTLIST = 3


class Matcher(Protocol):
    @property
    def mode(self) -> str: ...

    @property
    def allowed(self) -> Mapping[int, str]: ...

    def match(self, encoding: Encoding, moving: np.ndarray, sample: Sample | None) -> Hypothesis: ...


@dataclass(frozen=True)
class PhraseMatcher:
    """Every phrase competes, so that one that is not allowed is not taken for its neighbour."""

    takes: TakeSet
    allowed: Mapping[int, str]
    """The text of each phrase that may be said."""
    mode = OWN_PHRASES

    def match(self, encoding: Encoding, moving: np.ndarray, sample: Sample | None) -> Hypothesis:
        assert sample is not None
        best, distances, evidence = self.nearest(sample.frames, sample.duration)
        text = self.allowed[best]
        words = spoken_words(text) or (text,)
        moves = np.flatnonzero(moving) if moving.any() else np.arange(len(moving))
        # Lips alone do not say where a word ends, so the words share the time by their letters.
        bounds = np.interp(
            np.cumsum([0, *map(len, words)]), (0, sum(map(len, words))), (max(moves[0] - 1, 0), moves[-1] + 1)
        )
        alternatives = ranked(distances, self.allowed, _TEMPERATURE)
        return Hypothesis(
            mode=OWN_PHRASES,
            text=text,
            words=timed_words(words, np.column_stack([bounds[:-1], bounds[1:]]), [1.0] * len(words)),
            share=alternatives[0].share,
            alternatives=alternatives,
            evidence=evidence,
            has_speech=len(encoding.log_probs) != len(moving)
            or encoding.speech is None
            or encoding.has_speech,
            may_go_on=starts_another(text, self.allowed),
            breaks_off=evidence["distance over a first part's"] > 0
            or sample.duration < _PART * self.takes.duration(best),
        )

    def nearest(
        self, frames: np.ndarray, duration: int, without: int | None = None
    ) -> tuple[int, dict[int, float], Evidence]:
        """The nearest allowed phrase, the distance to each phrase, and the evidence."""
        takes, query = self.takes, self.takes.embed(frames)
        to_takes = np.where(takes.owners == without, np.inf, takes.distances(query))
        distances = takes.by_phrase(to_takes)
        # A mean of the takes is less noisy than any one, and the nearest ones know each way of saying it.
        for phrase in sorted(distances.keys() - {OTHER}, key=distances.__getitem__)[:_SHORTLIST]:
            to_centre = float(warped_distances(query, takes.centre(phrase)[None], DETOUR)[0])
            distances[phrase] = min((distances[phrase] + to_centre) / 2, distances[phrase])
        best = min(self.allowed.keys() & distances.keys(), key=distances.__getitem__)
        order = np.argsort(to_takes).tolist()
        own = [index for index in order if takes.owners[index] == best]
        closest, near = takes.takes[own[0]], max(float(to_takes[own[0]]), 0.01)

        def to_nearest(variants: list[np.ndarray]) -> float:
            found = warped_distances(query, np.stack(list(map(takes.embed, variants))), DETOUR)
            return max(float(found.min()), 0.01)

        wholes = [closest.frames] + [
            takes.takes[i].frames for i in order[:_SHORTLIST] if takes.owners[i] not in (OTHER, without)
        ]
        parts = [(one, math.ceil(_PART * len(one))) for one in wholes]
        backwards = to_nearest([closest.frames[::-1]])
        rival = min([backwards, *(distance for phrase, distance in distances.items() if phrase != best)])
        path = warp_path(query, takes.embedded[own[0]], DETOUR)
        costs = 1 - (query[path[:, 0]] * takes.embedded[own[0]][path[:, 1]]).sum(axis=1)
        distance, spacing = max(distances[best], 0.01), takes.spacing
        evidence = {
            "distance over the spacing": math.log(distance / spacing),
            "distance over a rival's": math.log(distance / max(rival, 0.01)),
            "distance over a first part's": math.log(near / to_nearest([one[:part] for one, part in parts])),
            "distance over a last part's": math.log(near / to_nearest([one[-part:] for one, part in parts])),
            "distance over the phrase's spread": math.log(takes.over_spread(frames, best)),
            "worst stretch": float(np.convolve(costs, np.ones(_STRETCH), "valid").max() / _STRETCH / spacing),
            "change of pace": abs(math.log(duration / takes.duration(best))),
            "few takes": 1 / len(own),
            # Short words look alike, and a small book has learned little of what tells this person's apart.
            "lack of contrast": 5 / math.sqrt(len(distances) * duration),
            "a rival wins": float(distances[best] > min(distances.values())),
        }
        return best, distances, evidence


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

"""One user's takes in a space that is fitted to them, and how far each can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.takes import OTHER, StoredTakes, TakeIndex, TakeRecord, TakeScore
from vsr_runtime.phrases.projection import FOLDS, ProjectionFitter
from vsr_runtime.phrases.samples import trajectory_of
from vsr_runtime.phrases.warping import Warping, unit

_NEIGHBOURS, _BANDWIDTH, _STRETCH_FRAMES, _COHORT = 6, 0.15, 12, 40
# Where no phrase has two takes: the usual spread as a share of the distance to a rival, and its limit.
_USUAL_SHARE, _USUAL_SPREAD = np.array([0.85, 1.0]), np.array([0.55, 0.65])
# That of the steadiest speaker measured. Takes that are closer still are near copies, and understate it.
LEAST_SPREAD = np.array([0.14, 0.22])


@dataclass(frozen=True, eq=False)
class Exemplar:
    """A stored take."""

    record: TakeRecord
    frames: np.ndarray

    @cached_property
    def trajectory(self) -> Floats:
        return trajectory_of(self.frames)


def exemplars_of(stored: StoredTakes | None) -> list[Exemplar]:
    return list(map(Exemplar, stored.index.takes, stored.frames)) if stored else []


class TakeSet:
    """It is fitted when it is first used, unless the stored takes hold their fit."""

    def __init__(self, takes: Sequence[Exemplar], stored: StoredTakes | None = None) -> None:
        self.takes, self.owners = takes, np.array([take.record.phrase for take in takes])
        self._cohorts: dict[int, tuple[np.ndarray, float]] = {}
        if stored and stored.index.scores:
            self._fit = stored.projection, stored.index.scores

    def stored(self) -> StoredTakes:
        index = TakeIndex(tuple(take.record for take in self.takes), self._fit[1])
        return StoredTakes.of(index, [take.frames for take in self.takes], self._fit[0])

    def embed(self, frames: np.ndarray) -> Floats:
        return _projected(trajectory_of(frames), self._fit[0])

    @cached_property
    def embedded(self) -> Floats:
        return np.stack([_projected(take.trajectory, self._fit[0]) for take in self.takes])

    @cached_property
    def handicaps(self) -> np.ndarray:
        """A factor on each take's distances.

        It is above one where a take lies nearer to another phrase than to its own, as a mislabelled one
        does, and falls as more takes support it.
        """
        spreads = [score.spread[0] for score in self._fit[1] if score.spread]
        alone = float(np.median(spreads or [0]))
        return np.array([_handicap(score, alone) for score in self._fit[1]])

    @cached_property
    def book_spread(self) -> np.ndarray:
        """As in `TakeScore`."""
        usual = _USUAL_SHARE * np.median([score.rival for score in self._fit[1]])
        return self._mean_spread(self.owners != OTHER, usual.clip(LEAST_SPREAD, _USUAL_SPREAD))

    def spread(self, phrase: int) -> np.ndarray:
        return self._mean_spread((self.owners == phrase) & (phrase != OTHER), self.book_spread)

    def takes_behind_spread(self, phrase: int) -> int:
        """Other speech borrows the book's spread, which is as well measured as its fullest phrase."""
        counts = np.bincount(self.owners[self.owners != OTHER], minlength=1)
        return int(counts.max() if phrase == OTHER else counts[phrase])

    def cohort_shift(self, phrase: int, distances: np.ndarray) -> float:
        """T-norm: how much further these distances put the other phrases than this phrase's own takes do.

        On another day all takes lie further off, and that must not count against the right one.
        """
        if phrase not in self._cohorts:
            cohort = np.flatnonzero((self.owners != phrase) & (self.owners != OTHER))
            cohort, own = cohort[:: len(cohort) // _COHORT + 1], self.embedded[self.owners == phrase][:FOLDS]
            own_distances = [Warping(take, self.embedded[cohort]).distances for take in own]
            self._cohorts[phrase] = cohort, float(np.mean(own_distances)) if len(cohort) else 0.0
        cohort, usual = self._cohorts[phrase]
        return float(distances[cohort].mean()) - usual if len(cohort) else 0.0

    def _mean_spread(self, among: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """Weighted, so that a mislabelled take does not widen what is accepted."""
        if not (scores := [score for score in compress(self._fit[1], among) if score.spread]):
            return otherwise
        weights = [_handicap(score, 0) ** -4 for score in scores]
        return np.asarray(
            np.maximum(np.average(np.array([one.spread for one in scores]), 0, weights), LEAST_SPREAD)
        )

    @cached_property
    def _fit(self) -> tuple[Floats, tuple[TakeScore, ...]]:
        """The projection draws its own takes together, so they are scored by cross-fitting."""
        trajectories = np.stack([take.trajectory for take in self.takes])
        fitter, scores = ProjectionFitter(trajectories, self.owners), {}
        whole = fitter.fit()
        for fold in set(fitter.folds.tolist()):
            projection = whole if fold == FOLDS else fitter.fit(without=fold)
            embedded = unit(trajectories @ projection if projection.size else trajectories)
            for index in np.flatnonzero(fitter.folds == fold).tolist():
                reversal = _projected(trajectory_of(self.takes[index].frames[::-1]), projection)
                scores[index] = score_of(index, self.owners, embedded, reversal)
        return whole, tuple(scores[index] for index in range(len(self.takes)))


def nearest_by_phrase(distances: np.ndarray, owners: np.ndarray) -> dict[int, list[int]]:
    """Each phrase's nearest takes. Non-commands are not one class, so only their single nearest counts."""
    nearest, order = dict[int, list[int]](), np.argsort(distances)[: np.isfinite(distances).sum()]
    for index, owner in zip(order.tolist(), owners[order].tolist(), strict=True):
        if len(own := nearest.setdefault(owner, [])) < (1 if owner == OTHER else _NEIGHBOURS):
            own.append(index)
    return nearest


def soft_minimum(distances: np.ndarray) -> float:
    """A Parzen window: takes that lie alike are averaged, and one from another day hardly counts."""
    return -_BANDWIDTH * math.log(np.exp(-distances / _BANDWIDTH).sum() / len(distances))


def measures(warping: Warping, nearest: list[int]) -> tuple[float, float]:
    """As in `TakeScore.spread`. The worst stretch is about as long as a word, which a near miss changes."""
    costs = np.mean([warping.frame_costs(index) for index in nearest[:2]], axis=0)
    worst = np.convolve(costs, np.ones(_STRETCH_FRAMES), "valid").max() / _STRETCH_FRAMES
    return _stored(soft_minimum(warping.distances[nearest])), _stored(worst)


def score_of(index: int, owners: np.ndarray, embedded: Floats, reversal: Floats) -> TakeScore:
    # Unwarped distances shortlist the rivals, so that a large book is not warped pair by pair.
    phrase, straight = int(owners[index]), -np.einsum("td,ntd->n", embedded[index], embedded)
    rivals = [one for one in nearest_by_phrase(straight, owners) if one not in (phrase, OTHER)][: FOLDS - 1]
    among = np.flatnonzero(np.isin(owners, [phrase, *rivals]) & (np.arange(len(owners)) != index))
    warping = Warping(embedded[index], np.concatenate([embedded[among], reversal[None]]))
    nearest = nearest_by_phrase(warping.distances[:-1], owners[among])
    own = nearest.pop(phrase, [])
    rival = min(soft_minimum(warping.distances[one]) for one in [[-1], *nearest.values()])
    is_alone = not own or (phrase == OTHER and warping.distances[own[0]] > rival)
    return TakeScore(None if is_alone else measures(warping, own), _stored(rival))


def _handicap(score: TakeScore, alone: float) -> float:
    return max((score.spread[0] if score.spread else alone) / max(score.rival, 0.01), 1.0)


def _stored(distance: float) -> float:
    return round(max(float(distance), 0), 4)


def _projected(trajectory: Floats, projection: Floats) -> Floats:
    return unit(np.einsum("tf,fd->td", trajectory, projection) if projection.size else trajectory)

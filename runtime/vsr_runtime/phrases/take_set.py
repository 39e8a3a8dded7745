"""One user's takes in a space that is fitted to them: what varies within a phrase counts for little."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.takes import (
    MOST_FRAMES,
    MOST_WIDTH,
    OTHER,
    Sample,
    StoredTakes,
    TakeIndex,
    TakeRecord,
)
from vsr_runtime.phrases.samples import standardised, stretched
from vsr_runtime.phrases.warping import unit, warp_path, warped_distances

DETOUR = 0.05
_NEAREST_TAKES = 2
_CONTEXT: np.ndarray = np.add.outer(np.arange(MOST_FRAMES), [-2, 0, 2]).clip(0, MOST_FRAMES - 1)
_DIRECTIONS, _SHRINKAGE = 32, 0.2
_MOST_PROBES = 60
_LEAST = 0.01
PROJECTION_BYTES = 2 * _CONTEXT.shape[1] * MOST_WIDTH * _DIRECTIONS + 1000


@dataclass(frozen=True, eq=False)
class Take:
    record: TakeRecord
    frames: np.ndarray

    @classmethod
    def of(cls, sample: Sample, phrase: int, name: str = "", corrected: bool = False) -> "Take":
        return cls(TakeRecord(phrase, sample.duration, name, corrected), sample.frames)


class TakeSet:
    def __init__(self, takes: Sequence[Take], projection: Floats | None = None) -> None:
        self.takes, self.owners = takes, np.array([take.record.phrase for take in takes])
        self.projection = _fit_projection(takes) if projection is None else projection
        self._centres: dict[int, Floats] = {}
        self._spreads: dict[int, tuple[Floats, float]] = {}

    @classmethod
    def from_stored(cls, stored: StoredTakes) -> "TakeSet":
        takes = list(map(Take, stored.index.takes, stored.frames))
        own = cls(takes, stored.projection)
        own.spacing = stored.index.spacing
        return own

    def stored(self) -> StoredTakes:
        index = TakeIndex(tuple(take.record for take in self.takes), self.spacing)
        return StoredTakes.of(index, [take.frames for take in self.takes], self.projection)

    def embed(self, frames: np.ndarray) -> Floats:
        return unit(np.einsum("tf,fd->td", _stacked(frames), self.projection))

    @cached_property
    def embedded(self) -> Floats:
        return np.stack([self.embed(take.frames) for take in self.takes])

    def distances(self, query: Floats) -> np.ndarray:
        """To each take."""
        return warped_distances(query, self.embedded, DETOUR)

    def by_phrase(self, distances: np.ndarray) -> dict[int, float]:
        """What is no command is no one thing, so its nearest take counts alone.

        Infinite ones are passed over.
        """
        nearest: dict[int, list[float]] = {}
        order = np.argsort(distances)[: np.isfinite(distances).sum()]
        for owner, distance in zip(self.owners[order].tolist(), distances[order].tolist(), strict=True):
            own = nearest.setdefault(owner, [])
            if len(own) < (1 if owner == OTHER else _NEAREST_TAKES):
                own.append(distance)
        return {owner: sum(own) / len(own) for owner, own in nearest.items()}

    def duration(self, phrase: int) -> float:
        return float(np.median([take.record.duration for take in self.takes if take.record.phrase == phrase]))

    def centre(self, phrase: int) -> Floats:
        """The phrase's takes, aligned with the most typical one and averaged."""
        if phrase not in self._centres:
            own = self.embedded[self.owners == phrase]
            typical = own[_to_neighbours(own).sum(axis=1).argmin()]
            total = np.zeros_like(typical)
            for take in own:
                path, aligned = warp_path(typical, take, DETOUR), np.zeros_like(typical)
                np.add.at(aligned, path[:, 0], take[path[:, 1]])
                total += unit(aligned)
            self._centres[phrase] = unit(total)
        return self._centres[phrase]

    def over_spread(self, frames: np.ndarray, phrase: int) -> float:
        """The distance to the phrase's takes, over theirs to each other. One take has no spread, and gives 1.

        It uses the features as they are. The fitted space draws these very takes together, and drops
        whatever other speech has that they lack.
        """
        if np.count_nonzero(self.owners == phrase) < 2:
            return 1.0
        if phrase not in self._spreads:
            own = unit(np.stack([_evened(one.frames) for one in self.takes if one.record.phrase == phrase]))
            self._spreads[phrase] = own, max(float(_to_neighbours(own).mean()), _LEAST)
        own, spread = self._spreads[phrase]
        nearest = np.sort(warped_distances(unit(_evened(frames)), own, DETOUR))[:_NEAREST_TAKES]
        return max(float(nearest.mean()), _LEAST) / spread

    @cached_property
    def spacing(self) -> float:
        """As in `TakeIndex`. Other speech stands in where there is no other phrase."""
        apart, commands = [], np.flatnonzero(self.owners != OTHER)
        counted = (self.owners != OTHER) | (len(set(self.owners[commands])) == 1)
        for index in commands[:: -(-len(commands) // _MOST_PROBES)]:
            query, rivals = self.embedded[index], (self.owners != self.owners[index]) & counted
            backwards = warped_distances(query, self.embed(self.takes[index].frames[::-1])[None], DETOUR)
            apart.append(
                min([*self.by_phrase(np.where(rivals, self.distances(query), np.inf)).values(), backwards[0]])
            )
        return round(max(float(np.median(apart)), _LEAST), 4)


def _to_neighbours(takes: Floats) -> np.ndarray:
    """From each take to its nearest others."""
    return np.sort([warped_distances(one, takes, DETOUR) for one in takes], axis=1)[:, 1 : 1 + _NEAREST_TAKES]


def _evened(frames: np.ndarray) -> Floats:
    """Every take gets the same length and scale."""
    return standardised(stretched(frames, MOST_FRAMES))


def _stacked(frames: np.ndarray) -> Floats:
    """Each frame with its neighbours."""
    return np.take(_evened(frames), _CONTEXT, axis=0).reshape(MOST_FRAMES, -1)


def _fit_projection(takes: Sequence[Take]) -> Floats:
    """The strongest directions, after whitening by how the takes of a phrase differ once they are aligned."""
    frames, differences = np.stack([_stacked(take.frames) for take in takes]), []
    for phrase in {take.record.phrase for take in takes} - {OTHER}:
        own = [one for one, take in zip(frames, takes, strict=True) if take.record.phrase == phrase]
        for first, second in pairwise([*own, own[0]] if len(own) > 2 else own):
            path = warp_path(unit(first), unit(second), DETOUR)
            differences.append(first[path[:, 0]] - second[path[:, 1]])
    rows = frames.reshape(-1, frames.shape[-1])
    noise = np.concatenate(differences) if differences else rows
    covariance = noise.T @ noise / (np.square(noise).sum() / noise.shape[1] + 1e-6)
    shrunk = (1 - _SHRINKAGE) * covariance + _SHRINKAGE * np.eye(len(covariance), dtype=np.float32)
    whitening = np.linalg.inv(np.linalg.cholesky(shrunk)).T
    directions = np.linalg.eigh(whitening.T @ (rows.T @ rows) @ whitening)[1][:, -_DIRECTIONS:]
    return np.asarray((whitening @ directions).astype(np.float16), np.float32)

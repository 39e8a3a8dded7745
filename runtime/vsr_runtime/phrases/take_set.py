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


@dataclass(frozen=True)
class Centre:
    frames: Floats
    spread: float | None
    """How far the phrase's takes lie from each other, if it has two."""


class TakeSet:
    def __init__(self, takes: Sequence[Take], projection: Floats | None = None) -> None:
        self.takes, self.owners = takes, np.array([take.record.phrase for take in takes])
        self.projection = _fit_projection(takes) if projection is None else projection
        self._centres: dict[int, Centre] = {}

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

    def centre(self, phrase: int) -> Centre:
        """The phrase's takes, aligned with the most typical one and averaged."""
        if phrase not in self._centres:
            own = self.embedded[self.owners == phrase]
            apart = np.sort([warped_distances(one, own, DETOUR) for one in own], axis=1)[
                :, 1 : 1 + _NEAREST_TAKES
            ]
            typical = own[apart.sum(axis=1).argmin()]
            total = np.zeros_like(typical)
            for take in own:
                path, aligned = warp_path(typical, take, DETOUR), np.zeros_like(typical)
                np.add.at(aligned, path[:, 0], take[path[:, 1]])
                total += unit(aligned)
            self._centres[phrase] = Centre(
                unit(total), max(float(apart.mean()), _LEAST) if apart.size else None
            )
        return self._centres[phrase]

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


def _stacked(frames: np.ndarray) -> Floats:
    """Every take gets the same length, and each frame its neighbours."""
    return np.take(standardised(stretched(frames, MOST_FRAMES)), _CONTEXT, axis=0).reshape(MOST_FRAMES, -1)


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

"""Within-class covariance normalisation: a space in which what varies within a phrase counts for little."""

from collections import defaultdict

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.takes import MOST_WIDTH, OTHER
from vsr_runtime.phrases.warping import Warping, unit

FOLDS = 4
_COMPONENTS, _DIRECTIONS, _SHRINKAGE = 128, 48, 0.15
PROJECTION_BYTES = 2 * 2 * MOST_WIDTH * _DIRECTIONS


class ProjectionFitter:
    """Keeps its statistics by fold, so that a fit without one fold is cheap."""

    def __init__(self, trajectories: Floats, owners: np.ndarray) -> None:
        turns = np.array([np.count_nonzero(owners[:index] == owner) for index, owner in enumerate(owners)])
        alone = (owners == OTHER) | (np.bincount(owners - OTHER)[owners - OTHER] == 1)
        self.folds = np.where(alone, FOLDS, turns % FOLDS)
        """Of each take. Those that have no like are in one more fold, which is never left out."""
        # Principal components first, which makes each fit eight times cheaper.
        halves = trajectories.reshape(-1, 2, trajectories.shape[-1] // 2)
        components = _strongest(halves[:, 0].T @ halves[:, 0], _COMPONENTS)
        self._basis = np.kron(np.eye(2, dtype=np.float32), components)
        reduced = (halves.reshape(-1, len(components)) @ components).reshape(*trajectories.shape[:2], -1)
        rows, differences = defaultdict(list), defaultdict(list)
        for index, take in enumerate(reduced):
            rows[self.folds[index],].append(take)
            earlier = np.flatnonzero((owners[:index] == owners[index]) & ~alone[index])[1 - FOLDS :]
            warping = Warping(unit(take), unit(reduced[earlier]))
            for place, other in enumerate(earlier):
                own, others = warping.path(place).T
                differences[self.folds[index], self.folds[other]].append(take[own] - reduced[other, others])
        self._total, self._within = (
            {folds: (stacked := np.concatenate(parts)).T @ stacked for folds, parts in groups.items()}
            for groups in (rows, differences)
        )

    def fit(self, without: int | None = None) -> Floats:
        """(2 F, D): the strongest directions, after whitening by how aligned takes of a phrase differ.

        Without two takes of any phrase there is nothing to learn, and D is zero.
        """
        total, within = (
            [scatter for folds, scatter in groups.items() if without not in folds]
            for groups in (self._total, self._within)
        )
        if not within:
            return np.zeros((len(self._basis), 0), np.float32)
        noise = np.sum(within, axis=0)
        shrunk = (1 - _SHRINKAGE) * noise / (noise.diagonal().mean() + 1e-6) + _SHRINKAGE * np.eye(len(noise))
        whitening = np.linalg.inv(np.linalg.cholesky(shrunk)).T.astype(np.float32)
        directions = _strongest(whitening.T @ np.sum(total, axis=0) @ whitening, _DIRECTIONS)
        return np.asarray((self._basis @ (whitening @ directions)).astype(np.float16), np.float32)


def _strongest(scatter: Floats, count: int) -> Floats:
    return np.asarray(np.linalg.eigh(scatter)[1][:, -count:], np.float32)

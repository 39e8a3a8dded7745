"""Dynamic time warping between sequences of unit vectors, by cosine distance."""

import math

import numpy as np

from vsr_runtime.arrays import Floats


def unit(frames: Floats) -> Floats:
    return np.asarray(frames / (np.linalg.norm(frames, axis=-1, keepdims=True) + 1e-6))


class Warping:
    """Aligns a query (T, D) with each of the takes (N, L, D).

    A diagonal step counts twice, so that every path has the same weight, and any other adds `detour`.
    The ends are open: either side may leave out its first or last frames, at `skip` for each.
    """

    def __init__(self, query: Floats, takes: Floats, detour: float = 0.03, skip: float = 0.8) -> None:
        self._detour, self._skip = detour, skip
        self._costs = costs = np.ascontiguousarray((1 - takes @ query.T).T)
        rows, columns, count = costs.shape
        self.totals = totals = np.zeros((rows + 1, columns + 1, count), np.float32)
        skipped = np.concatenate([[0.0], skip * np.arange(1, max(rows, columns) + 1)])[:, None]
        totals[0], totals[:, 0] = skipped[: columns + 1], skipped[: rows + 1]
        steps, doubled = costs + np.float32(detour), 2 * costs
        along = steps.cumsum(axis=1)
        # A running minimum takes the steps along a row, so that only the rows are a loop.
        for row, above in enumerate(totals[:-1]):
            entered = np.minimum(above[1:] + steps[row], above[:-1] + doubled[row])
            totals[row + 1, 1:] = np.minimum.accumulate(entered - along[row]) + along[row]
        self._ends = np.concatenate(
            [totals[-1, :0:-1] + skipped[:columns], totals[:0:-1, -1] + skipped[:rows]]
        )
        self.distances: np.ndarray = self._ends.min(axis=0) / (rows + columns)
        """The mean cost along each best path."""

    def path(self, take: int) -> np.ndarray:
        """(steps, 2): the frames that the best path pairs, in order."""
        totals, costs = self.totals[:, :, take].tolist(), self._costs[:, :, take].tolist()
        (i, j), end, path = self._costs.shape[:2], int(self._ends[:, take].argmin()), []
        i, j = (i, j - end) if end < j else (i - (end - j), j)
        while i and j:
            path.append((i - 1, j - 1))
            _, i, j = min(
                (totals[i - 1][j - 1] + costs[i - 1][j - 1], i - 1, j - 1),
                (totals[i - 1][j] + self._detour, i - 1, j),
                (totals[i][j - 1] + self._detour if j > 1 else math.inf, i, j - 1),
            )
        return np.array(path[::-1])

    def frame_costs(self, take: int) -> np.ndarray:
        """For each frame of the query."""
        (own, other), frames = self.path(take).T, len(self._costs)
        counts = np.bincount(own, minlength=frames)
        totals = np.bincount(own, self._costs[own, other, take], frames)
        return np.where(counts, totals / counts.clip(min=1), self._skip)

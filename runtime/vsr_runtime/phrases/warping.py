"""Dynamic time warping between sequences of unit vectors, by cosine distance."""

import numpy as np

from vsr_runtime.arrays import Floats


def unit(frames: Floats) -> Floats:
    return np.asarray(frames / (np.linalg.norm(frames, axis=-1, keepdims=True) + 1e-6))


def warped_distances(
    query: Floats, takes: Floats, detour: float, lengths: np.ndarray | None = None
) -> np.ndarray:
    """From (T, D) to each of (N, L, D): the mean cost along the best path.

    A step off the diagonal adds `detour`.
    """
    lengths = np.full(len(takes), takes.shape[1]) if lengths is None else lengths
    totals = _totals(1 - np.einsum("id,njd->ijn", query, takes), detour)
    return np.asarray(totals[-1, lengths, np.arange(len(takes))] / (lengths + len(query)))


def warp_path(query: Floats, take: Floats, detour: float) -> np.ndarray:
    """(steps, 2): the frames that the best path pairs, in order."""
    costs = 1 - np.einsum("id,jd->ij", query, take)
    totals, cost = _totals(costs[:, :, None], detour)[:, :, 0].tolist(), costs.tolist()
    (i, j), path = costs.shape, []
    while i and j:
        path.append((i - 1, j - 1))
        _, i, j = min(
            (totals[i - 1][j - 1] + cost[i - 1][j - 1], i - 1, j - 1),
            (totals[i - 1][j] + detour, i - 1, j),
            (totals[i][j - 1] + detour, i, j - 1),
        )
    return np.array(path[::-1])


def _totals(costs: Floats, detour: float) -> Floats:
    """(T + 1, L + 1, N). A diagonal step counts twice, so that every path has the same weight."""
    totals = np.full((len(costs) + 1, costs.shape[1] + 1, costs.shape[2]), np.inf, np.float32)
    totals[0, 0] = 0
    steps, doubled = costs + np.float32(detour), 2 * costs
    along = steps.cumsum(axis=1)
    for row, above in enumerate(totals[:-1]):
        entered = np.minimum(above[1:] + steps[row], above[:-1] + doubled[row])
        totals[row + 1, 1:] = np.minimum.accumulate(entered - along[row]) + along[row]
    return totals

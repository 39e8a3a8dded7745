"""Nearest neighbours by an inverted file (IVF): k-means cells, of which each query searches the nearest few.

It is in NumPy because faiss bundles an OpenMP that aborts the process beside PyTorch's on macOS.
"""

import math

import numpy as np

from vsr_runtime.arrays import Floats

_SEARCHED_WHOLE = 2000
_CELLS_SEARCHED, _SAMPLES_PER_CELL, _KMEANS_ROUNDS = 6, 20, 4
_DISTANCES_AT_ONCE = 1 << 19


def nearest_neighbours(queries: Floats, points: Floats, count: int) -> tuple[Floats, np.ndarray]:
    """Squared distances and indices, (queries, count), nearest first. A missing one is infinitely far."""
    if len(points) <= _SEARCHED_WHOLE:
        return _exhaustive(queries, points, count)
    centroids = _kmeans(points, 4 * math.isqrt(len(points)))
    members = _by_cell(_exhaustive(points, centroids, 1)[1], len(centroids))
    visitors = _by_cell(_exhaustive(queries, centroids, _CELLS_SEARCHED)[1], len(centroids))
    squares = np.full((len(queries), count), np.inf, np.float32)
    nearest = np.zeros((len(queries), count), int)
    for own, rows in zip(members, visitors, strict=True):
        if len(own):
            found, places = _exhaustive(queries[rows], points[own], count)
            found, indices = np.hstack([squares[rows], found]), np.hstack([nearest[rows], own[places]])
            best = found.argsort(axis=1)[:, :count]
            squares[rows], nearest[rows] = (np.take_along_axis(one, best, 1) for one in (found, indices))
    return squares, nearest


def squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("nd,nd->n", rows, rows))


def _exhaustive(queries: Floats, points: Floats, count: int) -> tuple[Floats, np.ndarray]:
    squares, nearest = np.empty((len(queries), count), np.float32), np.empty((len(queries), count), int)
    scaled, norms, step = -2 * points.T, squared_norms(points), max(_DISTANCES_AT_ONCE // len(points), 1)
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        distances = queries[part] @ scaled
        distances += norms
        rows = np.arange(len(distances))
        for rank in range(count):  # for so few, argmin again and again beats argpartition
            nearest[part, rank] = best = distances.argmin(axis=1)
            squares[part, rank], distances[rows, best] = distances[rows, best], np.inf
    return squares + squared_norms(queries)[:, None], nearest


def _kmeans(points: Floats, cells: int) -> Floats:
    sample = points[np.random.default_rng(0).permutation(len(points))[: cells * _SAMPLES_PER_CELL]]
    centroids = sample[:cells].copy()
    for _ in range(_KMEANS_ROUNDS):
        for cell, own in enumerate(_by_cell(_exhaustive(sample, centroids, 1)[1], cells)):
            if len(own):
                centroids[cell] = sample[own].mean(axis=0)
    return centroids


def _by_cell(cells_of_rows: np.ndarray, cells: int) -> list[np.ndarray]:
    """For each cell, the rows that name it."""
    named = cells_of_rows.ravel()
    rows = named.argsort(kind="stable") // cells_of_rows.shape[1]
    return np.split(rows, np.bincount(named, minlength=cells).cumsum()[:-1])

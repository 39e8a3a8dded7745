"""Groups face embeddings into people by average linkage, without comparing all pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.preparation.neighbours import nearest_neighbours, squared_norms

THRESHOLD = 0.42
"""In a trial of dlib's network, one person's faces lay up to 0.44 apart, and two people's from 0.39."""
_NEIGHBOURS = 4
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Groups:
    """Sets of faces. Two sets' distance is the root mean square over their pairs, which moments give exactly.

    The distance between their centres alone would be shorter than any that the threshold was measured on.
    """

    counts: np.ndarray
    centres: Floats
    variances: Floats

    @classmethod
    def of_clips(cls, centres: Floats, variances: Floats) -> "Groups":
        return cls(np.ones(len(centres)), centres, variances)

    def pooled(self, labels: np.ndarray) -> "Groups":
        """`labels` runs from zero, with none left out."""
        counts = np.bincount(labels, self.counts)
        centres = np.zeros((len(counts), self.centres.shape[1]), np.float32)
        shares = (self.counts / counts[labels]).astype(np.float32)
        for start in range(0, len(labels), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            np.add.at(centres, labels[part], shares[part, None] * self.centres[part])
        squares = np.bincount(labels, shares * (squared_norms(self.centres) + self.variances))
        return Groups(counts, centres, (squares - squared_norms(centres)).clip(min=0))

    def distance(self, one: int, other: int) -> float:
        apart = self.centres[one] - self.centres[other]
        return math.sqrt(apart @ apart + self.variances[one] + self.variances[other])

    def absorb(self, one: int, other: int) -> None:
        self.counts[one] += self.counts[other]
        share, apart = self.counts[other] / self.counts[one], self.centres[other] - self.centres[one]
        self.centres[one] += share * apart
        kept = (1 - share) * (self.variances[one] + share * (apart @ apart))
        self.variances[one] = kept + share * self.variances[other]


def cluster(clips: Groups, known: np.ndarray, threshold: float) -> np.ndarray:
    """A person's number for each clip.

    `known` numbers the clips whose person is known, from zero, and is -1 for the rest. Those people keep
    their numbers and never merge. Each round joins groups to their nearest, so that the many near-identical
    clips of one sitting become one group, which can then see past them to the person's other sittings.
    """
    people, labels = int(known.max(initial=-1)) + 1, known.copy()
    labels[known < 0] = people + np.arange((known < 0).sum())
    while len(labels):
        groups = clips.pooled(labels)
        roots = _merged(groups, people, threshold)
        kept, renumbered = np.unique(roots, return_inverse=True)
        if len(kept) == len(roots):
            break
        labels = renumbered[labels]
    return labels


def _merged(groups: Groups, people: int, threshold: float) -> list[int]:
    parents = list(range(len(groups.counts)))

    def root(group: int) -> int:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    for source, target, _ in near_pairs(groups, groups, threshold, first=people):
        one, other = sorted((root(source), root(target)))
        # Either may have grown since the search.
        if one != other and other >= people and groups.distance(one, other) <= threshold:
            groups.absorb(one, other)
            parents[other] = one
    return [root(group) for group in range(len(parents))]


def near_pairs(
    queries: Groups, targets: Groups, threshold: float, first: int = 0
) -> Iterator[tuple[int, int, float]]:
    """Each query from `first` on with its few nearest targets within the threshold, nearest pairs first."""
    if first >= len(queries.counts) or not len(targets.counts):
        return
    # With its spread as one more coordinate, a target is nearest where its average linkage is.
    points = np.column_stack([targets.centres, np.sqrt(targets.variances).astype(np.float32)])
    squares, nearest = nearest_neighbours(
        np.pad(queries.centres[first:], ((0, 0), (0, 1))), points, _NEIGHBOURS
    )
    squares += queries.variances[first:, None]
    rows, ranks = np.nonzero(squares <= threshold**2)
    others, distances = nearest[rows, ranks], np.sqrt(squares[rows, ranks].clip(min=0))
    for pair in np.argsort(distances, kind="stable"):
        yield first + int(rows[pair]), int(others[pair]), float(distances[pair])

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsr_runtime.phrases.take_set import soft_minimum
from vsr_runtime.phrases.warping import Warping


@given(
    st.integers(1, 6),
    st.integers(1, 6),
    st.sampled_from([0, 0.2]),
    st.sampled_from([0.4, 1, np.inf]),
    st.integers(0, 99),
)
def test_warping_finds_the_cheapest_path(frames, length, detour, skip, seed):
    rng = np.random.default_rng(seed)
    query, takes = rng.uniform(-0.7, 0.7, (frames, 2)), rng.uniform(-0.7, 0.7, (2, length, 2))

    def skipping(count):
        return count and count * skip

    @cache
    def cheapest(take, i, j):
        if i < 0 or j < 0:
            return skipping(i + j + 2)
        cost = 1 - query[i] @ takes[take, j]
        return cost + min(
            cheapest(take, i - 1, j) + detour,
            cheapest(take, i, j - 1) + detour if j else np.inf,
            cheapest(take, i - 1, j - 1) + cost,
        )

    def ending_at(take, i, j):
        return cheapest(take, i, j) + skipping(frames + length - 2 - i - j)

    ends = [(i, j) for i in range(frames) for j in range(length) if i == frames - 1 or j == length - 1]
    expected = [min(ending_at(take, *end) for end in ends) for take in (0, 1)]
    warping = Warping(query, takes, detour, skip)
    assert warping.distances * (frames + length) == pytest.approx(expected, abs=1e-4)
    path = warping.path(0)
    costs, diagonal = 1 - (query[path[:, 0]] * takes[0, path[:, 1]]).sum(1), np.diff(path, axis=0).all(1)
    along = np.where(diagonal, 2 * costs[1:], costs[1:] + detour).sum()
    after = skipping(frames + length - 2 - path[-1].sum())
    assert cheapest(0, *path[0]) + along + after == pytest.approx(expected[0], abs=1e-4)


@given(st.lists(st.floats(0, 2), min_size=1, max_size=6).map(np.array))
def test_a_phrases_distance_lies_between_its_nearest_take_and_the_mean(distances):
    assert distances.min() - 1e-9 <= soft_minimum(distances) <= distances.mean() + 1e-9


def test_takes_that_lie_alike_are_averaged_and_those_of_another_day_hardly_count():
    assert soft_minimum(np.array([0.30, 0.32, 0.34])) == pytest.approx(0.32, abs=0.002)
    assert soft_minimum(np.array([0.3, 0.8, 0.8])) == pytest.approx(
        soft_minimum(np.array([0.3, 2, 2])), abs=0.02
    )

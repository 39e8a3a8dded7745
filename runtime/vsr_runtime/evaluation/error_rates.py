"""Word and character error rates, with counts and intervals."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from vsr_runtime.formats.scores import ErrorRate, Score

Words = Sequence[str]
_RESAMPLES = 2000
_Z = 1.96


def score(truths: Sequence[Words], hypotheses: Sequence[Words]) -> Score:
    pairs = list(zip(truths, hypotheses, strict=True))
    positions = Counter(
        min(edit.src_pos, len(truth) - 1)
        for truth, hypothesis in pairs
        for edit in Levenshtein.editops(truth, hypothesis)
    )
    return Score(
        _error_rate(pairs),
        _error_rate([(" ".join(truth), " ".join(hypothesis)) for truth, hypothesis in pairs]),
        tuple(positions[index] for index in range(max(map(len, truths)))),
    )


def _error_rate(pairs: Sequence[tuple[Sequence[str], Sequence[str]]]) -> ErrorRate:
    counts = np.array([(Levenshtein.distance(truth, hypothesis), len(truth)) for truth, hypothesis in pairs])
    rng = np.random.default_rng(0)
    sums = np.array(
        [counts[rng.integers(len(counts), size=len(counts))].sum(axis=0) for _ in range(_RESAMPLES)]
    )
    low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
    errors, total = counts.sum(axis=0).tolist()
    floor, ceiling = _wilson(min(errors, total), total)
    return ErrorRate(errors, total, min(float(low), floor), max(float(high), ceiling))


def _wilson(errors: int, total: int) -> tuple[float, float]:
    reach = _Z * math.sqrt(errors * (1 - errors / total) + _Z**2 / 4)
    middle, scale = errors + _Z**2 / 2, total + _Z**2
    return max(middle - reach, 0) / scale, (middle + reach) / scale

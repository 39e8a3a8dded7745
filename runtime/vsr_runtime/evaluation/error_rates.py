"""Word and character error rates, with counts and intervals."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from vsr_runtime.formats.scores import Comparison, ErrorRate, Score

Words = Sequence[str]
_BOOTSTRAPS, _SIGN_FLIPS = 2000, 10_000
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


def compare(truths: Sequence[Words], before: Sequence[Words], after: Sequence[Words]) -> Comparison:
    """A matched-pairs sign-flip test, which keeps its level on few clips, where a bootstrap does not.

    Inverting it gives the interval as quantiles of the difference over random subsets of the clips.
    """
    counts = [
        (Levenshtein.distance(truth, new) - Levenshtein.distance(truth, old), len(truth))
        for truth, old, new in zip(truths, before, after, strict=True)
    ]
    kinds, repeats = np.unique(counts, axis=0, return_counts=True)
    errors, words = (np.random.default_rng(0).binomial(repeats, 0.5, (_SIGN_FLIPS, len(kinds))) @ kinds).T
    difference = float(np.divide(*np.sum(counts, axis=0)))
    # Half an error is the continuity correction. The empty subset bounds nothing.
    with np.errstate(divide="ignore"):
        low = np.quantile((errors - 0.5) / words, 0.025, method="lower")
        high = np.quantile((errors + 0.5) / words, 0.975, method="higher")
    reach = max(1.0, float(np.abs(kinds[:, 0] / kinds[:, 1]).max()))
    return Comparison(len(counts), difference, max(float(low), -reach), min(float(high), reach))


def _error_rate(pairs: Sequence[tuple[Sequence[str], Sequence[str]]]) -> ErrorRate:
    counts = np.array([(Levenshtein.distance(truth, hypothesis), len(truth)) for truth, hypothesis in pairs])
    kinds, repeats = np.unique(counts, axis=0, return_counts=True)
    sums = np.random.default_rng(0).multinomial(len(counts), repeats / len(counts), _BOOTSTRAPS) @ kinds
    low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
    errors, total = counts.sum(axis=0).tolist()
    floor, ceiling = _wilson(min(errors, total), total)
    return ErrorRate(errors, total, min(float(low), floor), max(float(high), ceiling))


def _wilson(errors: int, total: int) -> tuple[float, float]:
    reach = _Z * math.sqrt(errors * (1 - errors / total) + _Z**2 / 4)
    middle, scale = errors + _Z**2 / 2, total + _Z**2
    return max(middle - reach, 0) / scale, (middle + reach) / scale

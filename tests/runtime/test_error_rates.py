import itertools

import numpy as np
import pytest

from vsr_runtime.evaluation.error_rates import compare

TRUTH = tuple("abcdef")


def compared(before, after):
    """Two readings of six-word clips, with so many words wrong in each clip."""
    return compare(
        [TRUTH] * len(before), *([("x",) * n + TRUTH[n:] for n in errors] for errors in (before, after))
    )


def test_a_steady_gain_is_found_though_clips_differ_far_more_than_the_readings():
    before = [1, 6, 2, 5, 1, 6, 3, 4]
    after = [errors - 1 for errors in before]
    gain, loss = compared(before, after), compared(after, before)
    assert (gain.verdict, loss.verdict) == ("helped", "hurt")
    assert gain.low < gain.difference == pytest.approx(-1 / 6) and gain.difference < gain.high
    assert str(gain).startswith("helped: WER -16.7 points (8 paired clips, 95% interval -")


def test_five_clips_are_never_evidence():
    result = compared([6] * 5, [0] * 5)
    assert (result.verdict, result.low, result.high) == ("no evidence", -1, 1)


def test_the_verdict_is_that_of_the_exact_sign_flip_test():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        clips = rng.integers(2, 11)
        before, after = rng.integers(rng.integers(1, 8, (2, 1)), size=(2, clips))
        sums = np.array(list(itertools.product([1, -1], repeat=clips))) @ (after - before)
        lower, higher = (sums <= sums[0]).mean(), (sums >= sums[0]).mean()
        if abs(min(lower, higher) - 0.025) > 0.004:  # clear of the Monte Carlo error
            expected = "helped" if lower < 0.025 else "hurt" if higher < 0.025 else "no evidence"
            assert compared(before, after).verdict == expected
            seen.add(expected)
    assert len(seen) == 3

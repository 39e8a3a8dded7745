"""Error rates, as prompts and reports hold them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ErrorRate:
    """Errors among words or characters. `str()` gives the rate with its counts and interval."""

    errors: int
    total: int
    low: float
    high: float
    """`low` to `high` is a 95% interval, from resampling whole clips.

    It is never narrower than Wilson's, because resampling a few clips that score alike shows no spread.
    """

    @property
    def rate(self) -> float:
        """From 0, and above 1 where many words are added."""
        return self.errors / self.total

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({self.errors}/{self.total}, 95% interval {self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Score:
    """Word and character error rates."""

    wer: ErrorRate
    cer: ErrorRate
    errors_by_position: tuple[int, ...]
    """Word errors at the first word of the true sentences, at the second, and so on."""


@dataclass(frozen=True)
class Comparison:
    """The paired difference in word errors between two readings of the same clips. `str()` gives one line."""

    clips: int
    difference: float
    """The second WER less the first, so that a gain is negative."""
    low: float
    high: float
    """`low` to `high` is a 95% interval, from a sign-flip permutation test over clips."""

    @property
    def verdict(self) -> Literal["helped", "no evidence", "hurt"]:
        """Whether the interval lies below zero or above it. That takes at least six clips that differ."""
        return "helped" if self.high < 0 else "hurt" if self.low > 0 else "no evidence"

    @property
    def in_points(self) -> str:
        """The difference and its interval, in percentage points."""
        interval = f"95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}"
        interval = "too few for an interval" if self.low <= -1 and self.high >= 1 else interval
        return f"{100 * self.difference:+.1f} points ({self.clips} paired clips, {interval})"

    def __str__(self) -> str:
        return f"{self.verdict}: WER {self.in_points}"


@dataclass(frozen=True)
class Enrolment:
    clips: int
    seconds: float
    held_out: int
    """How many of the clips the scores come from. They were scored before they joined the training."""
    before: Score
    after: Score
    comparison: Comparison | None = None

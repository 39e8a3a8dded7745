"""Error rates, as prompts and reports hold them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ErrorRate:
    errors: int
    total: int
    low: float
    high: float
    """`low` to `high` is a 95% interval, from resampling whole clips.

    It is never narrower than Wilson's, because resampling a few clips that score alike shows no spread.
    """

    @property
    def rate(self) -> float:
        return self.errors / self.total

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({self.errors}/{self.total}, 95% interval {self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Score:
    wer: ErrorRate
    cer: ErrorRate
    errors_by_position: tuple[int, ...]
    """Word errors at the first word of the true sentences, at the second, and so on."""

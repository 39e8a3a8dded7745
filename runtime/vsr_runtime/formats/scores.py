"""Error rates, as prompts and reports hold them."""

from dataclasses import dataclass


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
class Enrolment:
    clips: int
    seconds: float
    held_out: int
    """How many of the clips the scores come from. They were scored before they joined the training."""
    before: Score
    after: Score

"""What an enrolment did."""

from dataclasses import dataclass
from pathlib import Path

from vsr_runtime.formats.scores import Comparison, Score
from vsr_runtime.phrases.book_check import BookCheck
from vsr_runtime.text.labels import LeftOut


@dataclass(frozen=True, kw_only=True)
class EnrolmentReport:
    """What `enroll` returns."""

    path: Path
    size: int
    """In bytes."""
    method: str
    """Of the tuned tensors, or "none"."""
    clips: int
    seconds: float
    held_out: int
    """How many clips the scores come from."""
    before: Score
    """With no prompt, or with the one that was resumed."""
    after: Score
    """With the new prompt, on clips that it had not seen."""
    comparison: Comparison | None
    """Of `after` with `before`, clip by clip. None where nothing was tuned."""
    strength: float
    """Under 1 where the tensors had to be weakened to be no worse than none."""
    phrases: tuple[str, ...]
    check: BookCheck | None
    """Of the phrases."""
    unheard: tuple[str, ...]
    """Words of the default grammar that no clip says."""
    left_out: tuple[LeftOut, ...]
    habits: int
    """How many words and word sequences of the user's the prompt holds."""
    model_labelled: int
    """How many of the clips have labels from their sound."""
    notes: tuple[str, ...]
    """Anything else that the user should know."""

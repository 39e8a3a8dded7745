"""How long work tells its caller where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """How far a stage of long work has come."""

    stage: str
    done: int
    total: int
    note: str | None = None
    """Something the user should read now, such as a clip that is left out."""


OnProgress = Callable[[Progress], None]


def quietly(progress: Progress) -> None:
    """The default: report nothing."""

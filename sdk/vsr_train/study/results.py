"""One file per finished run, so that a killed study goes on, and two processes can share a folder."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.formats.atomic import write_file


@dataclass(frozen=True)
class Run:
    method: str
    rate: float
    minutes: float | None
    """None is all that the speaker has."""
    speaker: str
    seed: int
    steps: int | None = None
    """None is what the method declares."""

    @property
    def label(self) -> str:
        rate = "" if self.rate == 1 else f" at {self.rate:g}x"
        return self.method + rate + ("" if self.steps is None else f" for {self.steps} steps")


@dataclass(frozen=True)
class Result:
    run: Run
    errors: int
    words: int
    normalised_nll: float
    seconds_of_video: float
    bytes_per_user: int
    refused: bool
    """Enrolment wrote nothing, so the score is the base model's."""


class Results:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, run: Run, setup: object) -> Result | None:
        """`setup` is all else that the result depends on."""
        try:
            return TypeAdapter(Result).validate_json(self._path(run, setup).read_bytes())
        except (OSError, ValidationError):
            return None

    def keep(self, result: Result, setup: object) -> None:
        write_file(self._path(result.run, setup), json.dumps(asdict(result), indent=1).encode())

    def _path(self, run: Run, setup: object) -> Path:
        return self._folder / f"{hashlib.sha256(repr((run, setup)).encode()).hexdigest()[:24]}.json"

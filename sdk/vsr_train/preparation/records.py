"""What became of each recording. Its record is written after its clips, so a record means that it is done."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from vsr_runtime.errors import OutputError
from vsr_runtime.formats.atomic import write_file

RECORDS = ".prepare"


class ClipRecord(BaseModel, frozen=True):
    name: str
    """Its path in the corpus."""
    start: float
    end: float
    text: str
    """Empty where there is none to trust."""
    source: str
    speaker: str = ""
    word_times: tuple[tuple[float, float], ...] | None = None
    """Seconds from the clip's start."""


class Record(BaseModel, frozen=True):
    recording: str
    label: str
    """The text that the recording came with."""
    clips: list[ClipRecord] = []
    left_out: list[str] = []


class Records:
    def __init__(self, corpus: Path) -> None:
        self.corpus = corpus

    def find(self, key: str) -> Record | None:
        path = self._path(key)
        return _read(path) if path.is_file() else None

    def all(self) -> list[Record]:
        return sorted(map(_read, (self.corpus / RECORDS).glob("*/*.json")), key=lambda one: one.recording)

    def keep(self, key: str, record: Record) -> None:
        earlier = self.find(key)
        write_file(self._path(key), record.model_dump_json().encode())
        for name in (
            {one.name for one in earlier.clips} - {one.name for one in record.clips} if earlier else ()
        ):
            if (self.corpus / name).resolve().is_relative_to(self.corpus.resolve()):
                (self.corpus / name).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.corpus / RECORDS / key[:2] / f"{key}.json"


def _read(path: Path) -> Record:
    try:
        return Record.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise OutputError(
            f"{path}: the record is damaged. Delete it, and its recording is cut again."
        ) from error

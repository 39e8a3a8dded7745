"""What became of each recording. Its record is written after its clips, so a record means that it is done."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from vsr_runtime.errors import OutputError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of

RECORDS = ".prepare"
ERASED = f"{RECORDS}/erased"
"""An empty file for each erased recording and speaker, named by a hash."""
_DIGEST = "sha256:"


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
    """What the recording came with. Once someone in it is erased, only the digest of that."""
    speaker: str = ""
    clips: list[ClipRecord] = []
    left_out: list[str] = []


def label_digest(label: str) -> str:
    return label if label.startswith(_DIGEST) else _DIGEST + sha256_of(label.encode(errors="replace"))


def speaker_key(speaker: str) -> str:
    """A name however it is spaced or capitalised, and without the quote that guards it in a spreadsheet."""
    return " ".join(speaker.split()).casefold().removeprefix("'")


class Records:
    def __init__(self, corpus: Path) -> None:
        self.corpus = corpus

    def find(self, key: str) -> Record | None:
        path = self._path(key)
        return _read(path) if path.is_file() else None

    def by_key(self) -> dict[str, Record]:
        return {path.stem: _read(path) for path in (self.corpus / RECORDS).glob("*/*.json")}

    def all(self) -> list[Record]:
        return sorted(self.by_key().values(), key=lambda one: one.recording)

    def keep(self, key: str, record: Record) -> None:
        earlier = self.find(key)
        write_file(self._path(key), record.model_dump_json().encode())
        kept = {clip.name for clip in record.clips}
        for path in (
            self.corpus / clip.name for clip in (earlier.clips if earlier else ()) if clip.name not in kept
        ):
            if path.resolve().is_relative_to(self.corpus.resolve()):
                path.unlink(missing_ok=True)

    def forget(self, key: str) -> None:
        self._path(key).unlink()

    def mark_erased(self, key: str = "", speaker: str = "") -> None:
        write_file(self._tombstone(key, speaker), b"")

    def is_erased(self, key: str = "", speaker: str = "") -> bool:
        return self._tombstone(key, speaker).exists()

    @contextmanager
    def locked(self, by_this_process: bool = True) -> Iterator[None]:
        with ExitStack() as held:
            try:
                (self.corpus / RECORDS).mkdir(parents=True, exist_ok=True)
                if by_this_process:
                    held.enter_context(FileLock(self.corpus / RECORDS / "lock", timeout=0))
            except Timeout as error:
                raise OutputError(
                    f"{self.corpus}: another run is preparing it. Wait until that ends."
                ) from error
            except OSError as error:
                raise OutputError(
                    f"{self.corpus}: cannot write ({error.strerror}). Choose another place."
                ) from error
            yield

    def _tombstone(self, key: str, speaker: str) -> Path:
        return self.corpus / ERASED / (key or sha256_of(speaker_key(speaker).encode(errors="replace")))

    def _path(self, key: str) -> Path:
        return self.corpus / RECORDS / key[:2] / f"{key}.json"


def _read(path: Path) -> Record:
    try:
        return Record.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise OutputError(
            f"{path}: the record is damaged. Delete it, and its recording is cut again."
        ) from error

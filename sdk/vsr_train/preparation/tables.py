"""The corpus's tables. People correct them, so what they hold beats what was found."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.labels import FILE_COLUMN
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.table import Row, read_table
from vsr_train.data.corpus import WORD_TIMES_FILE
from vsr_train.preparation.cutting import NO_TEXT
from vsr_train.preparation.records import ClipRecord, Record

METADATA_FILE, _ORIGINS_FILE = "metadata.csv", "origins.csv"
CORRECTED = "corrected"
_COLUMNS = {"file_name": FILE_COLUMN, "text": (), "speaker": ()}
_FORMULA = re.compile(r"\s*[=+\-@]")


@dataclass(frozen=True)
class Entry:
    """A row of metadata.csv."""

    clip: ClipRecord
    recording: str
    text: str
    speaker: str

    @property
    def name(self) -> str:
        return self.clip.name

    @property
    def words(self) -> tuple[str, ...]:
        return spoken_words(self.text)

    @property
    def seconds(self) -> float:
        return self.clip.end - self.clip.start

    @property
    def source(self) -> str:
        if self.words == spoken_words(self.clip.text):
            return self.clip.source
        return CORRECTED if self.words else f"{NO_TEXT}: it was removed"


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts with a sign as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after its mark, which other programs take for part of the header.
    write_file(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def id_of(name: str) -> str:
    """What is left of a clip's name however a row spells its path."""
    return PurePosixPath(name.replace("\\", "/")).stem.casefold()


def read_entries(corpus: Path, records: Sequence[Record]) -> list[Entry]:
    """Every clip as it was last corrected. One that was listed once and has lost its row stays out."""
    rows, listed = _corrections(corpus, {id_of(clip.name) for record in records for clip in record.clips})
    entries, spellings = [], dict[str, str]()
    for record in records:
        for clip in record.clips:
            if row := rows.get(id_of(clip.name)):
                text, speaker = row.cells["text"], row.cells["speaker"]
            elif id_of(clip.name) in listed:
                continue
            else:
                text, speaker = clip.text, clip.speaker
            text, speaker = (as_text(" ".join(cell.split())) for cell in (text, speaker))
            entries.append(
                Entry(clip, record.recording, text, spellings.setdefault(speaker.casefold(), speaker))
            )
    return entries


def _corrections(corpus: Path, known: set[str]) -> tuple[dict[str, Row], set[str]]:
    table, origins = corpus / METADATA_FILE, corpus / _ORIGINS_FILE
    if not table.exists():
        return {}, set()
    earlier = read_table(origins, {"file_name": ()}) if origins.exists() else []
    listed, rows = {id_of(row.cells["file_name"]) for row in earlier}, dict[str, Row]()
    for row in read_table(table, _COLUMNS):
        name = row.cells["file_name"]
        if id_of(name) not in known and id_of(name) not in listed:
            raise LabelError(
                f"{table}, line {row.line}: {name!r} is no clip of this corpus. Correct or delete the row."
            )
        first = rows.setdefault(id_of(name), row)
        if replace(first, line=row.line) != row:
            raise LabelError(f"{table}: lines {first.line} and {row.line} differ on {name}. Keep one.")
    return rows, listed


def write_entries(corpus: Path, entries: Sequence[Entry], records: Sequence[Record]) -> None:
    write_table(corpus / WORD_TIMES_FILE, ("file_name", "word", "start", "end"), _timed_words(entries))
    rows = ((one.name, one.text, one.speaker, one.source) for one in entries)
    write_table(corpus / METADATA_FILE, ("file_name", "text", "speaker", "source"), rows)
    # Last, or after a kill the new clips would pass for deleted ones.
    origins = (
        (clip.name, one.recording, clip.start, round(clip.end, 2)) for one in records for clip in one.clips
    )
    write_table(corpus / _ORIGINS_FILE, ("file_name", "recording", "start", "end"), origins)


def _timed_words(entries: Sequence[Entry]) -> Iterator[tuple[str, str, float, float]]:
    """The times outlast a correction that changes words one for one."""
    for entry in entries:
        words, times = entry.words, entry.clip.word_times or ()
        if len(words) == len(times):
            yield from ((entry.name, word, *span) for word, span in zip(words, times, strict=True))

"""The corpus's tables. People correct them, so what they hold beats what was found."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path, PurePosixPath

from vsr_runtime.decoding.alignment import frames_needed
from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import FILE_COLUMN, labelled
from vsr_runtime.text.markup import escape_markup, label_text
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.table import Row, read_table
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.data.corpus import WORD_TIMES_FILE, characters_for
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
        if self.words:
            return CORRECTED
        problem = _untrainable(self.clip.text, self.seconds)
        return f"{NO_TEXT}: {problem} ({self.clip.text!r})" if problem else f"{NO_TEXT}: it was removed"


def _untrainable(text: str, seconds: float) -> str:
    """Why `train` would leave out a clip with this text, if it would."""
    try:
        tokens = (
            [token for word in labelled(Path(), text).words for token in _tokens_of(word)] if text else []
        )
    except LabelError as error:
        return str(error)
    return f"its label is too long to be said in {seconds:.1f} s." * (frames_needed(tokens) > seconds * FPS)


@lru_cache(maxsize=1 << 16)
def _tokens_of(word: str) -> list[int]:
    return Tokenizer(characters_for([word])).encode_word(word)


def _text_cell(text: str) -> str:
    """The label reader takes it back as the same words. A quote before "-5" would lose the minus."""
    return " ".join(spoken_words(text)) if _FORMULA.match(text) else escape_markup(text)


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
            row = rows.get(id_of(clip.name))
            if row is None and id_of(clip.name) in listed:
                continue
            text = _corrected_text(corpus, row, clip) if row else clip.text
            text = "" if _untrainable(text, clip.end - clip.start) else " ".join(text.split())
            speaker = as_text(" ".join((row.cells["speaker"] if row else clip.speaker).split()))
            entries.append(
                Entry(clip, record.recording, text, spellings.setdefault(speaker.casefold(), speaker))
            )
    return entries


def _corrected_text(corpus: Path, row: Row, clip: ClipRecord) -> str:
    """A correction that cannot be used is refused, as emptying its cell would lose it."""
    cell = row.cells["text"]
    text = label_text(cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell)
    if text != clip.text and spoken_words(text) and (problem := _untrainable(text, clip.end - clip.start)):
        raise LabelError(f"{corpus / METADATA_FILE}, line {row.line}: {problem}")
    return text


def last_speakers(corpus: Path) -> dict[str, str]:
    """By the id of each clip that has ever had a row."""
    origins = corpus / _ORIGINS_FILE
    rows = read_table(origins, {"file_name": (), "speaker": ()}, ["speaker"]) if origins.exists() else []
    return {id_of(row.cells["file_name"]): row.cells.get("speaker", "") for row in rows}


def _corrections(corpus: Path, known: set[str]) -> tuple[dict[str, Row], set[str]]:
    table = corpus / METADATA_FILE
    if not table.exists():
        return {}, set()
    listed, rows = set(last_speakers(corpus)), dict[str, Row]()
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
    rows = ((one.name, _text_cell(one.text), one.speaker, one.source) for one in entries)
    write_table(corpus / METADATA_FILE, ("file_name", "text", "speaker", "source"), rows)
    speakers = last_speakers(corpus) | {id_of(entry.name): entry.speaker for entry in entries}
    origins = (
        (
            clip.name,
            one.recording,
            clip.start,
            round(clip.end, 2),
            speakers.get(id_of(clip.name)) or clip.speaker,
        )
        for one in records
        for clip in one.clips
    )
    # Last, or after a kill the new clips would pass for deleted ones.
    write_table(corpus / _ORIGINS_FILE, ("file_name", "recording", "start", "end", "speaker"), origins)


def _timed_words(entries: Sequence[Entry]) -> Iterator[tuple[str, str, float, float]]:
    """The times outlast a correction that changes words one for one. `train` refuses any out of order."""
    for entry in entries:
        words, times = entry.words, entry.clip.word_times or ()
        in_order = all(a[0] <= b[0] and a[1] < b[1] for a, b in pairwise(times))
        if len(words) == len(times) and in_order and all(0 <= a < min(b, entry.seconds) for a, b in times):
            yield from ((entry.name, word, *span) for word, span in zip(words, times, strict=True))

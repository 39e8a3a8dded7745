"""Word boundaries for training clips, from a table of `file_name,word,start,end` in seconds."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import FILE_COLUMN, LabelledClip
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.table import Row, read_table

_COLUMNS = {"file_name": FILE_COLUMN, "word": (), "start": (), "end": ()}


def add_word_times(clips: list[LabelledClip], table: Path, strict: bool = True) -> list[LabelledClip]:
    """Names are relative to the table, or bare. Rows for other clips are passed over.

    Unless `strict`, so are those of a clip whose label has been corrected since.
    """
    rows: dict[Path, list[Row]] = defaultdict(list)
    for row in read_table(table, _COLUMNS):
        rows[Path(row.cells["file_name"].replace("\\", "/"))].append(row)
    by_path = {(table.parent / name).resolve(): own for name, own in rows.items()}
    found = [by_path.get(clip.path.resolve()) or rows.get(Path(clip.path.name)) for clip in clips]
    if strict and not any(found):
        raise LabelError(f"{table}: no row names any of the clips. Write names relative to this file.")
    return [_timed(clip, own, table, strict) if own else clip for clip, own in zip(clips, found, strict=True)]


def _timed(clip: LabelledClip, rows: list[Row], table: Path, strict: bool) -> LabelledClip:
    rows = sorted(rows, key=lambda row: _seconds(row, "start", table))
    times = tuple((_seconds(row, "start", table), _seconds(row, "end", table)) for row in rows)
    where = f"{table}, line {rows[0].line}"
    if [spoken_words(row.cells["word"]) for row in rows] != [(word,) for word in clip.words]:
        if not strict:
            return clip
        raise LabelError(f"{where}: the words of {clip.path.name} are not those of its label, {clip.text!r}.")
    if any(end <= start for start, end in times) or any(b[1] <= a[1] for a, b in pairwise(times)):
        raise LabelError(
            f"{where}: the words of {clip.path.name} must follow each other, and end after they start."
        )
    return replace(clip, word_times=times)


def _seconds(row: Row, column: str, table: Path) -> float:
    try:
        # No clip is long enough for a comma to mean thousands.
        seconds = float(row.cells[column].replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise LabelError(f"{table}, line {row.line}: {column} must be seconds, not {row.cells[column]!r}.")
    return seconds

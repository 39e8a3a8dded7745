"""`transcribed.csv`: the labels that a model took from the sound, for the user to correct."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.labels import FILE_COLUMN
from vsr_runtime.text.table import Row, read_table
from vsr_runtime.vision.video import Span
from vsr_train.data.transcribe.whisper import Heard

_NAME = re.compile(r"transcribed(-[0-9]+)?\.csv", re.IGNORECASE)
_COLUMNS = {"file_name": FILE_COLUMN, "start": (), "end": (), "text": (), "doubt": (), "file_size": ()}
_HEADER = ("file_name", "start", "end", "text", "heard", "confidence", "doubt", "source", "file_size")


@dataclass(frozen=True)
class HeardRow:
    place: str
    span: Span
    text: str
    """Empty where the model was in doubt and the user has written nothing."""
    doubt: str


def source_of(model: str) -> str:
    return f"model-labelled by {model}"


def next_file(folder: Path) -> Path:
    """A new one each time, so that no correction is ever overwritten."""
    names = ("transcribed.csv" if number == 1 else f"transcribed-{number}.csv" for number in count(1))
    taken = {path.name.lower() for path in folder.iterdir()}
    return folder / next(name for name in names if name not in taken)


def write_heard(path: Path, rows: Sequence[tuple[Path, Span, Heard]], model: str) -> None:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_HEADER)
    for video, span, heard in rows:
        # A spreadsheet would run a cell that starts with a sign as a formula.
        name = video.name if video.name[0].isalnum() else f"./{video.name}"
        text = re.sub(r"^[\W_]+", "", heard.text)
        facts = (f"{heard.confidence:.2f}", heard.doubt, source_of(model), video.stat().st_size)
        writer.writerow([name, *span, "" if heard.doubt else text, text, *facts])
    write_file(path, buffer.getvalue().encode("utf-8-sig", "surrogateescape"), force=False)


def read_heard(folder: Path, videos: Sequence[Path]) -> dict[Path, list[HeardRow]]:
    """Rows count only while their video keeps its size, so that a retake is not given the old words."""
    by_name = {_key(video.name): video for video in videos} | {video.name: video for video in videos}
    found: dict[Path, dict[Span, HeardRow]] = {}
    for path in sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name)):
        for row in read_table(path, _COLUMNS, optional=("doubt", "file_size")):
            name, size = row.cells["file_name"].removeprefix("./"), row.cells.get("file_size", "")
            video = by_name.get(name) or by_name.get(_key(name))
            if video is None or re.sub(r"\D", "", size) not in ("", str(video.stat().st_size)):
                continue
            heard = _heard_row(row, f"{path.name}, line {row.line}", folder)
            earlier = found.setdefault(video, {}).setdefault(heard.span, heard)
            if earlier.text != heard.text:
                raise LabelError(
                    f"{folder}: {earlier.place} and {heard.place} label the same speech. Keep one."
                )
    return {video: list(rows.values()) for video, rows in found.items()}


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _heard_row(row: Row, place: str, folder: Path) -> HeardRow:
    try:
        start, end = (float(row.cells[column].replace(",", ".")) for column in ("start", "end"))
    except ValueError:
        start = end = math.nan
    if not 0 <= start < end < 1e6:
        raise LabelError(f"{folder / place}: start and end must be seconds, and the end the later.")
    return HeardRow(place=place, span=(start, end), text=row.cells["text"], doubt=row.cells.get("doubt", ""))

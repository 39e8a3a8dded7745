"""Edits the labels of a folder's clips. Rows that it was not asked about stay as they were typed."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.labels import LABEL_FILES
from vsr_runtime.text.markup import escape_markup
from vsr_runtime.text.text_file import read_text

_HEADER = "file_name,text"


class LabelTable:
    """The folder's label file, as it is now. One in the user's own layout is never written."""

    def __init__(self, folder: Path) -> None:
        found = (path for path in folder.glob("*") if path.name.lower() in LABEL_FILES)
        self._folder, self._path = folder, next(found, folder / LABEL_FILES[0])
        self._text = (read_text(self._path, LabelError) if self._path.exists() else "").strip() or _HEADER
        self._is_ours = self._text.splitlines()[0].replace('"', "") == _HEADER

    @property
    def names(self) -> list[str]:
        """Of the rows that it can edit."""
        return [name for name, _ in self._rows()][1:] if self._is_ours else []

    def mentions(self, stem: str) -> bool:
        return stem.lower() in self._text.lower()

    def can_edit(self, name: str) -> bool:
        return self._is_ours or not self.mentions(Path(name).stem)

    def write(self, labels: Mapping[str, str | None]) -> None:
        """By file name. None takes a label away."""
        if not labels:
            return
        labels = {name: text and escape_markup(text) for name, text in labels.items()}
        if not self._is_ours:
            for name, text in labels.items():
                sidecar = (self._folder / name).with_suffix(".txt")
                if text is None:
                    sidecar.unlink(missing_ok=True)
                else:
                    write_file(sidecar, text.encode())
            return
        changed = {*labels, *(Path(name).stem for name in labels)}
        rows = [row for name, row in self._rows() if name not in changed]
        rows += [f"{_cell(name)},{_cell(text)}" for name, text in labels.items() if text is not None]
        # Without the byte order mark, Excel garbles every script but Latin.
        table = "\n".join([*rows, ""])
        write_file(self._path, table.encode("utf-8" if table.isascii() else "utf-8-sig"))

    def _rows(self) -> Iterator[tuple[str, str]]:
        """Each row's file name, and the row as written."""
        lines = list(io.StringIO(self._text))
        reader, start = csv.reader(lines), 0
        for cells in reader:
            yield "".join(cells[:1]).strip(), "".join(lines[start : reader.line_num]).rstrip("\r\n")
            start = reader.line_num


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts with a sign as a formula, and may split it at a semicolon."""
    text = text if text[0].isalnum() else f" {text}"
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"|') else text

"""Tables as spreadsheets, editors and scripts save them: CSV with any usual separator, or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.limits import MAX_TABLE_BYTES
from vsr_runtime.text.text_file import read_text

# Each wanted column, with the other names that people give it.
Columns = Mapping[str, Sequence[str]]
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]


def read_table(path: Path, columns: Columns, optional: Sequence[str] = ()) -> list[Row]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise LabelError(f"{path}: this is a workbook. Save the sheet as CSV UTF-8.")
    text = read_text(path, LabelError, MAX_TABLE_BYTES)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    rows = (_json_rows if is_json else _csv_rows)(text, columns, optional, path)
    return [row for row in rows if any(row.cells.values())]


def has_header(text: str, columns: Columns) -> bool:
    return _find_header(io.StringIO(text), columns, list(columns)) is not None


def _find_columns(header: Sequence[str], columns: Columns) -> dict[str, list[int]]:
    """Where each column stands. Its own name beats the other names."""
    keys = [re.sub(r"[\W_]+", "", cell.casefold()) for cell in header]
    found = {}
    for column, other_names in columns.items():
        own = [index for index, key in enumerate(keys) if key == column.replace("_", "")]
        if places := own or [index for index, key in enumerate(keys) if key in other_names]:
            found[column] = places
    return found


def _only_places(found: dict[str, list[int]], header: Sequence[str], where: str) -> dict[str, int]:
    for column, places in found.items():
        if len(places) > 1:
            names = " and ".join(repr(header[place]) for place in places)
            raise LabelError(f"{where}: {names} could each be the {column} column. Rename or remove one.")
    return {column: places[0] for column, places in found.items()}


def _json_rows(text: str, columns: Columns, optional: Sequence[str], path: Path) -> Iterator[Row]:
    for line, content in enumerate(text.split("\n"), start=1):
        if not content.strip():
            continue
        where = f"{path}, line {line}"
        try:
            record = json.loads(content)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise LabelError(f"{where}: this is not JSON Lines. Put one whole {{...}} object on each line.")
        places = _only_places(_find_columns(list(record), columns), list(record), where)
        if missing := [column for column in columns if column not in places and column not in optional]:
            raise LabelError(f"{where}: the key {missing[0]!r} is missing.")
        values = list(record.values())
        cells = {column: values[place] for column, place in places.items()}
        if any(isinstance(cell, dict | list | bool) for cell in cells.values()):
            raise LabelError(f"{where}: {' and '.join(cells)} must be plain text.")
        yield Row(line, {column: "" if cell is None else str(cell).strip() for column, cell in cells.items()})


def _csv_rows(text: str, columns: Columns, optional: Sequence[str], path: Path) -> Iterator[Row]:
    required = [column for column in columns if column not in optional]
    file = io.StringIO(text)
    if (found := _find_header(file, columns, required)) is None:
        raise _no_header(text, columns, required, path)
    header_line, separator, header = found
    lines = text.split("\n")
    places = _only_places(_find_columns(header, columns), header, f"{path}, line {header_line}")
    last = max(index for index, name in enumerate(header) if name.strip())
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    line = header_line + 1
    try:
        for cells in reader:
            if extra := [cell for cell in cells[len(header) :] if cell.strip()]:
                # A comma in a sentence has a space after it. One before a further column has none.
                in_prose = all(f"{separator} {cell}" in lines[line - 1] for cell in extra)
                if places.get("text") != last or last != len(header) - 1 or not in_prose:
                    raise LabelError(
                        f"{path}, line {line}: the row has more cells than the header. "
                        f"Name every column, and quote text that contains {separator!r}."
                    )
                cells[last] = f"{separator} ".join(cells[last:])  # an unquoted comma in the text
            if any("\n" in cell and separator in cell.partition("\n")[2] for cell in cells):
                raise LabelError(f"{path}, line {line}: a quote is not closed, and swallows the next rows.")
            if cells != header:  # joined files repeat their header
                cells += [""] * len(header)
                yield Row(line, {column: cells[place].strip() for column, place in places.items()})
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise LabelError(f"{path}, line {line}: {error}. Check the quotes.") from error


def _no_header(text: str, columns: Columns, required: Sequence[str], path: Path) -> LabelError:
    """A line that names some of the columns is the header, and lacks the others."""
    partial = (_find_header(io.StringIO(text), columns, [column]) for column in required)
    if (found := max(filter(None, partial), key=lambda found: len(found[2]), default=None)) is None:
        return LabelError(f"{path}: no header row was found. Start the file with `{','.join(required)}`.")
    line, _, header = found
    missing = next(column for column in required if column not in _find_columns(header, columns))
    return LabelError(
        f"{path}, line {line}: the column {missing!r} is missing. The header has "
        f"{', '.join(repr(name) for name in header if name.strip())}. Add the column, or rename one."
    )


def _find_header(
    file: io.StringIO, columns: Columns, required: Sequence[str]
) -> tuple[int, str, list[str]] | None:
    """The header names the separator too: it is the one that splits a line into the wanted columns."""
    for line, content in enumerate(islice(iter(file.readline, ""), _HEADER_WITHIN_LINES), start=1):
        for separator in _SEPARATORS:
            header = next(csv.reader([content[:10_000]], delimiter=separator, skipinitialspace=True), [])
            if _find_columns(header, columns).keys() >= set(required):
                return line, separator, header
    return None

"""A file of what may be said: one phrase a line, or a table's column."""

import csv
import io
from pathlib import Path

from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.text.grammar import COMMENT
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.table import has_header, read_table
from vsr_runtime.text.text_file import read_text

_COLUMNS = {"text": ("phrase", "phrases", "sentence", "command", "commands", "transcript")}


def read_phrases(path: Path) -> list[str]:
    text = read_text(path, GrammarError)
    try:
        if path.suffix.lower() not in (".csv", ".tsv"):
            phrases = COMMENT.sub("", text).splitlines()
        elif has_header(text, _COLUMNS):
            phrases = [row.cells["text"] for row in read_table(path, _COLUMNS)]
        else:
            phrases = _lone_column(COMMENT.sub("", text), path)
    except (LabelError, csv.Error) as error:
        raise GrammarError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    return [phrase.strip() for phrase in phrases if spoken_words(phrase)]


def _lone_column(text: str, path: Path) -> list[str]:
    """Spreadsheets pad a lone column with separators, and quote a text that holds one."""
    separator = max(",;\t", key=text.count)
    rows = [list(filter(str.strip, row)) for row in csv.reader(io.StringIO(text), delimiter=separator)]
    if wide := [number for number, row in enumerate(rows, start=1) if len(row) > 1]:
        raise LabelError(f"line {wide[0]} has several columns. Head the right one `phrase`, or quote it.")
    return [cell for row in rows for cell in row]

"""A corpus's `splits.csv`: which clips are for training, validation, enrolment or testing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import FILE_COLUMN, LabelledClip
from vsr_runtime.text.table import Row, read_table

SPLITS_FILE = "splits.csv"
_COLUMNS = {"split": ("set", "subset", "partition"), "file_name": FILE_COLUMN, "speaker": ("speakerid",)}
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["enroll", "enrol", "enrolment", "enrollment", "adapt", "adaptation"], "enroll"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def split_rows(table: Path) -> Iterator[Row]:
    """Each with its split under the usual name."""
    for row in read_table(table, _COLUMNS, optional=["file_name", "speaker"]):
        if (split := SPLIT_NAMES.get(row.cells["split"].casefold())) is None:
            problem = f"{row.cells['split']!r} is no split. Use train, validation, enroll or test."
            raise LabelError(f"{table}, line {row.line}: {problem}")
        yield Row(row.line, {**row.cells, "split": split})


def read_splits(table: Path, clips: Sequence[LabelledClip]) -> list[Row | None]:
    """Each clip's own row, else its speaker's. A row that names nothing is refused: a typo would leak."""
    by_ending: dict[tuple[str, ...], set[Path | str]] = defaultdict(set)  # folders reuse file names
    for clip in clips:
        *_, outer, inner = "", "", *(part.casefold() for part in clip.path.absolute().parent.parts)
        for name in (clip.path.name.casefold(), clip.path.stem.casefold()):
            for ending in ((name,), (inner, name), (outer, inner, name)):
                by_ending[ending].add(clip.path)
    speakers: set[Path | str] = {clip.speaker.casefold() for clip in clips if clip.speaker}
    rows: dict[Path | str, Row] = {}
    for row in split_rows(table):
        where, split = f"{table}, line {row.line}", row.cells["split"]
        if name := row.cells.get("file_name", ""):
            parts = PureWindowsPath(name.casefold().lstrip("\\/")).parts  # takes either separator
            if len(keys := by_ending[parts[-3:]]) != 1:
                problem = "fits several clips. Add its folder" if keys else "is not a labelled clip here"
                raise LabelError(f"{where}: {name} {problem}.")
        elif not (keys := speakers & {(name := row.cells.get("speaker", "")).casefold()}):
            raise LabelError(f"{where}: no clip has the speaker {name!r}. Correct it, or give a file_name.")
        if (earlier := rows.setdefault(next(iter(keys)), row).cells["split"]) != split:
            raise LabelError(f"{where}: {name} is in both {earlier} and {split}. Keep one.")
    if not rows:
        raise LabelError(f"{table}: the file has no rows, so nothing would be held out.")
    return [rows.get(clip.path) or rows.get(clip.speaker.casefold()) for clip in clips]


def held_out(folder: Path, clips: Sequence[LabelledClip]) -> list[LabelledClip]:
    """The clips that the folder's `splits.csv` keeps out of training. Without that file, all of them."""
    if not (folder / SPLITS_FILE).is_file():
        return list(clips)
    rows = read_splits(folder / SPLITS_FILE, clips)
    return [clip for clip, row in zip(clips, rows, strict=True) if row and row.cells["split"] != "train"]

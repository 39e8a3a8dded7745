"""What each clip of a corpus is for: training, validation, a test speaker's enrolment, or testing."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import (
    FILE_COLUMN,
    LabelledClip,
    LeftOut,
)
from vsr_runtime.text.table import Row, read_table


@dataclass(frozen=True)
class Listing:
    clips: list[LabelledClip]
    left_out: list[LeftOut]
    splits: dict[Path, str] = field(default_factory=dict)
    """Where the layout itself says what a clip is for."""


BUILT_IN_SPLITS = {"grid-unseen": ("s1", "s2", "s20", "s22")}
"""Test speakers. GRID's are LipNet's, which Kim et al. follow."""
_COLUMNS = {"split": ("set", "subset", "partition"), "file_name": FILE_COLUMN, "speaker": ("speakerid",)}
_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["enroll", "enrol", "enrolment", "enrollment", "adapt", "adaptation"], "enroll"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_DEEPEST_NAME = 3
Splits = dict[str, list[LabelledClip]]


def split_corpus(listing: Listing, splits: str | Path | None) -> Splits:
    """A row for a clip beats one for its speaker, which beats the layout. Any other clip is for training."""
    own_rows: dict[Path, Row] = {}
    by_speaker: dict[str, str] = {}
    if splits in BUILT_IN_SPLITS:
        by_speaker = dict.fromkeys(BUILT_IN_SPLITS[str(splits)], "test")
        if not any(clip.speaker.casefold() in by_speaker for clip in listing.clips):
            raise LabelError(
                f"{splits}: no clip is by {', '.join(by_speaker)}, so nothing would be held out."
            )
    elif splits is not None:
        own_rows, by_speaker = _read_rows(Path(splits), listing.clips)
    result: Splits = {name: [] for name in _NAMES.values()}
    for clip in listing.clips:
        if row := own_rows.get(clip.path):
            result[row.cells["split"]].append(replace(clip, speaker=row.cells.get("speaker") or clip.speaker))
        else:
            result[by_speaker.get(clip.speaker.casefold(), listing.splits.get(clip.path, "train"))].append(
                clip
            )
    return result


def split_rows(table: Path) -> Iterator[Row]:
    """Each with its split under the usual name."""
    for row in read_table(table, _COLUMNS, optional=["file_name", "speaker"]):
        if (split := _NAMES.get(row.cells["split"].casefold())) is None:
            raise LabelError(
                f"{table}, line {row.line}: {row.cells['split']!r} is no split. "
                "Use train, validation, enroll or test."
            )
        yield Row(row.line, {**row.cells, "split": split})


def _read_rows(table: Path, clips: list[LabelledClip]) -> tuple[dict[Path, Row], dict[str, str]]:
    """Any row that names nothing is an error: a misspelt test speaker would be trained on."""
    by_ending = _by_ending(clips)
    speakers = {clip.speaker.casefold() for clip in clips} - {""}
    own_rows: dict[Path, Row] = {}
    by_speaker: dict[str, str] = {}
    for row in split_rows(table):
        where, cells, split = f"{table}, line {row.line}", row.cells, row.cells["split"]
        if name := cells.get("file_name"):
            path = _clip_called(name, by_ending, where)
            earlier = own_rows.setdefault(path, row).cells["split"]
        elif (name := cells.get("speaker", "")).casefold() in speakers:
            earlier = by_speaker.setdefault(name.casefold(), split)
        else:
            raise LabelError(
                f"{where}: no clip has the speaker {name!r}. Give a file_name or a known speaker."
            )
        if earlier != split:
            raise LabelError(f"{where}: {name} is in both {earlier} and {split}. Keep one.")
    if not own_rows and not by_speaker:
        raise LabelError(f"{table}: the file has no rows, so nothing would be held out.")
    return own_rows, by_speaker


def _by_ending(clips: list[LabelledClip]) -> dict[tuple[str, ...], list[Path]]:
    """By the last parts of each path, without the suffix. Corpora reuse file names in every folder."""
    index = defaultdict(list)
    for clip in clips:
        parts = tuple(part.casefold() for part in (*clip.path.absolute().parent.parts, clip.path.stem))
        for depth in range(1, _DEEPEST_NAME + 1):
            index[parts[-depth:]].append(clip.path)
    return index


def _clip_called(name: str, by_ending: dict[tuple[str, ...], list[Path]], where: str) -> Path:
    """`name` is the end of a clip's path, with or without its suffix."""
    *folders, last = [part for part in re.split(r"[\\/]", name.casefold()) if part not in ("", ".")] or [""]
    bare, full = (by_ending.get((*folders, stem)[-_DEEPEST_NAME:], []) for stem in (last, Path(last).stem))
    matches = {*bare, *(path for path in full if path.name.casefold() == last)}
    if len(matches) != 1:
        problem = "fits several clips. Add its folder" if matches else "is not a labelled clip of the corpus"
        raise LabelError(f"{where}: {name} {problem}.")
    return matches.pop()

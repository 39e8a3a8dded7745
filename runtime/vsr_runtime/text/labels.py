"""Pairs the clips in a folder with their texts."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vsr_runtime.errors import LabelError, VsrError
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.numbers import has_several_readings
from vsr_runtime.text.sidecar import ALIGN_PAUSES, said_in
from vsr_runtime.text.table import Row, read_table
from vsr_runtime.text.text_file import read_text

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv"}
    | {".flv", ".3gp", ".ogv", ".h264"}
)
FILE_COLUMN = ("file", "path", "filepath", "video", "videofile", "videopath", "clip")
_COLUMNS = {
    "file_name": FILE_COLUMN,
    "text": ("transcript", "transcription", "sentence", "label", "phrase"),
    "speaker": ("speakerid",),
}
LABEL_FILES = ("metadata.csv", "metadata.tsv", "metadata.jsonl")
_ALIGN_TICKS_PER_SECOND = 25_000
MAX_LABEL_CHARACTERS = 2000


@dataclass(frozen=True)
class LabelledClip:
    path: Path
    text: str
    words: tuple[str, ...]
    speaker: str = ""
    word_times: tuple[tuple[float, float], ...] | None = None
    span: tuple[float, float] | None = None
    """The seconds of a longer recording in which this is said."""
    model_labelled: bool = False

    @property
    def name(self) -> str:
        return (
            str(self.path) if self.span is None else f"{self.path} ({self.span[0]:g} to {self.span[1]:g} s)"
        )

    @property
    def ambiguity(self) -> str | None:
        """What to tell the user, if the label has a number that people say in several ways."""
        if not any(map(has_several_readings, self.text.split())):
            return None
        return (
            f"{self.name}: {self.text!r} is taken as {' '.join(self.words)!r}. "
            "If it was said another way, write its numbers in words."
        )

    def left_out(self, error: VsrError) -> "LeftOut":
        return LeftOut(self.name, LeftOut.because(self.path, error).reason)


@dataclass(frozen=True)
class LeftOut:
    """A clip or a label that was not used, and why."""

    file: str
    reason: str

    @classmethod
    def because(cls, path: Path, error: VsrError) -> "LeftOut":
        """Internal: without the path that the error starts with."""
        return cls(str(path), str(error).removeprefix(f"{path}: "))

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


def read_labels(folder: Path, labels: Path | None = None) -> tuple[list[LabelledClip], list[LeftOut]]:
    """The labelled clips, in the order of their names, and every clip or label that has no partner."""
    clips, left_out, unlabelled = pair_labels(folder, labels)
    left_out += [LeftOut(str(path), _no_label(path)) for path in unlabelled]
    if not clips:
        causes = "".join(f"\n  {problem}" for problem in left_out[:10])
        raise LabelError(
            f"{folder}: there are no labelled clips." + (causes or " The folder holds no video.")
        )
    return clips, left_out


def videos_in(folder: Path) -> list[LabelledClip]:
    """Every video in a folder and below it, as a clip without a text."""
    if not (
        videos := sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in VIDEO_SUFFIXES)
    ):
        raise LabelError(f"{folder}: there is no video here. Name the folder that holds the clips.")
    return [LabelledClip(path, "", ()) for path in videos]


def _no_label(path: Path) -> str:
    if path.with_name("transcribed.csv").exists():
        return "the clip has no label. To enrol with those in transcribed.csv, add --transcribe."
    return f"the clip has no label. Add it to metadata.csv, or write {path.stem}.txt beside it."


def pair_labels(folder: Path, labels: Path | None) -> tuple[list[LabelledClip], list[LeftOut], list[Path]]:
    """The labelled clips, what is wrong with labels, and the videos that have none."""
    if not folder.is_dir():
        raise LabelError(f"{folder}: this is not a folder. Name the folder that holds the clips.")
    files = _Files(folder)
    labels = labels or _label_file(files)
    rows: dict[Path, list[Row]] = defaultdict(list)
    left_out = []
    table = read_table(labels, _COLUMNS, optional=["speaker"]) if labels else []
    here = _key(folder.resolve().name)
    # A path is matched by its last part, as folders get renamed. Not so if the file tells folders apart.
    names_this_folder = any(_folder_of(row) == here for row in table)
    for row in table:
        name = row.cells["file_name"]
        matches = files.videos_called(name)
        if names_this_folder and _folder_of(row) not in (here, ""):
            matches = [path for path in matches if path.parent != folder]
        if len(matches) == 1:
            rows[matches[0]].append(row)
        else:
            problem = "fits several clips. Write its full name" if matches else "has no clip. Check the name"
            left_out.append(
                LeftOut(name or "(no file name)", f"the label in {labels}, line {row.line}, {problem}.")
            )
    clips, unlabelled = [], []
    for path in sorted({*files.videos, *rows}):
        try:
            written = any(row.cells["text"] for row in rows[path])
            if clip := _from_rows(path, rows[path]) if written else _from_sidecar(path, files):
                clips.append(clip)
            else:
                unlabelled.append(path)
        except LabelError as error:
            left_out.append(LeftOut.because(path, error))
    left_out += [
        LeftOut(str(path), "this label has no clip. Check the name.") for path in files.orphans(labels)
    ]
    return clips, left_out, unlabelled


def _key(name: str) -> str:
    """Names differ in case and Unicode form between the systems that a label file passes through."""
    return unicodedata.normalize("NFC", name).casefold()


def _folder_of(row: Row) -> str:
    return _key(PurePosixPath(row.cells["file_name"].replace("\\", "/")).parent.name)


class _Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.paths = sorted(p for p in folder.iterdir() if not p.name.startswith(".") and not p.is_dir())
        except OSError as error:
            raise LabelError(f"{folder}: cannot open the folder ({error.strerror}).") from error
        self.videos = [path for path in self.paths if path.suffix.lower() in VIDEO_SUFFIXES]
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._videos_by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._by_name[_key(path.name)].append(path)
        for path in self.videos:
            self._videos_by_stem[_key(path.stem)].append(path)

    def called(self, name: str) -> list[Path]:
        matches = self._by_name.get(_key(name), [])
        return [path for path in matches if path.name == name] or matches

    def videos_called(self, name: str) -> list[Path]:
        written = PurePosixPath(name.replace("\\", "/"))
        nested = len(written.parts) > 1 and not written.is_absolute() and ".." not in written.parts
        if nested and len(name) < 256 and (self.folder / written).is_file():
            return [self.folder / written]
        return self.called(written.name) or self._videos_by_stem.get(_key(written.name), [])

    def orphans(self, labels: Path | None) -> list[Path]:
        """Texts that lie beside no clip. With a label file, a stray text is only a note."""
        if labels is not None:
            return []
        texts = [path for path in self.paths if path.suffix.lower() in (".txt", ".align")]
        return [path for path in texts if not self.videos_called(path.stem)]


def _label_file(files: _Files) -> Path | None:
    found = [path for name in LABEL_FILES for path in files.called(name)]
    if len(found) > 1:
        raise LabelError(f"{files.folder}: both {found[0].name} and {found[1].name} are here. Keep one.")
    return found[0] if found else None


def labelled(
    path: Path, text: str, speaker: str = "", times: tuple[tuple[float, float], ...] | None = None
) -> LabelledClip:
    if len(text) > MAX_LABEL_CHARACTERS:
        raise LabelError(f"its label is over the limit of {MAX_LABEL_CHARACTERS} characters.")
    words = spoken_words(text)
    if not words:
        raise LabelError("its label is empty. Write what is said.")
    return LabelledClip(path, " ".join(text.split()), words, speaker, times)


def _from_rows(path: Path, rows: list[Row]) -> LabelledClip:
    clips = [labelled(path, row.cells["text"], row.cells.get("speaker", "")) for row in rows]
    for row, clip in zip(rows, clips, strict=True):
        if clip.words != clips[0].words:
            raise LabelError(f"it has different labels in lines {rows[0].line} and {row.line}. Keep one.")
    return clips[0]


def _from_sidecar(path: Path, files: _Files) -> LabelledClip | None:
    if texts := files.called(f"{path.stem}.txt") or files.called(f"{path.name}.txt"):
        return labelled(path, said_in(read_text(texts[0], LabelError)))
    if aligns := files.called(f"{path.stem}.align"):
        return label_from_align(path, aligns[0])
    return None


def label_from_align(path: Path, align: Path) -> LabelledClip:
    try:
        lines = [line.split() for line in read_text(align, LabelError).splitlines() if line.strip()]
        said = [
            (word, int(start), int(end)) for start, end, word in lines if word.lower() not in ALIGN_PAUSES
        ]
    except ValueError as error:
        raise LabelError(f"{align.name} is not a GRID alignment: each line is `start end word`.") from error
    times = tuple((start / _ALIGN_TICKS_PER_SECOND, end / _ALIGN_TICKS_PER_SECOND) for _, start, end in said)
    return labelled(path, " ".join(word for word, _, _ in said), times=times)

"""Pairs the clips in a folder with their texts."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from vsr_runtime.errors import LabelError, VsrError
from vsr_runtime.text.captions import Cue, read_cues, utterances_of
from vsr_runtime.text.markup import label_text, may_hold_markup
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.numbers import has_several_readings
from vsr_runtime.text.sidecar import said_in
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
# Subtitles in another language are a translation, and not what the lips say.
_LABEL_BESIDE = re.compile(
    r"(.+?)(?:\.(txt|align)|(?:\.en(?:g|glish)?(?:[-_][\w-]+|\.sdh|\.cc)?)?\.(?:srt|vtt))"
)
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
    cues: tuple[Cue, ...] = ()
    """The subtitles that it comes from."""

    @property
    def name(self) -> str:
        return f"{self.path} ({self.span[0]:g} to {self.span[1]:g} s)" if self.span else str(self.path)

    @property
    def ambiguity(self) -> str | None:
        """What to tell the user, if the label may not be what was said."""
        taken = f"{self.name}: {self.text!r} is taken as {' '.join(self.words)!r}."
        if any(map(has_several_readings, self.text.split())):
            return f"{taken} If it was said another way, write its numbers in words."
        return f"{taken} If part of it is a tag, remove that." if may_hold_markup(self.text) else None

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
        raise LabelError(f"{folder}: there are no labelled clips.{causes or ' The folder holds no video.'}")
    return clips, left_out


def videos_in(folder: Path) -> list[LabelledClip]:
    """Every video in a folder and below it, as a clip without a text."""
    videos = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in VIDEO_SUFFIXES)
    if not videos:
        raise LabelError(f"{folder}: there is no video here. Name the folder that holds the clips.")
    return [LabelledClip(path, "", ()) for path in videos]


def _no_label(path: Path) -> str:
    if path.with_name("transcribed.csv").exists():
        return "the clip has no label. To enrol with those in transcribed.csv, add --transcribe."
    return f"the clip has no label. Add it to metadata.csv, or put {path.stem}.txt, .srt or .vtt beside it."


def pair_labels(folder: Path, labels: Path | None) -> tuple[list[LabelledClip], list[LeftOut], list[Path]]:
    """The labelled clips, what is wrong with labels, and the videos that have none.

    Cues that differ only in what was taken for a tag may be different commands, so they are left out.
    """
    clips, left_out, unlabelled = labels_as_found(folder, labels)
    kept, spellings = [], defaultdict(set)
    written = [" ".join(cue.written for cue in clip.cues) for clip in clips]
    wholes = [spoken_words(text) or clip.words for clip, text in zip(clips, written, strict=True)]
    for clip, whole in zip(clips, wholes, strict=True):
        spellings[clip.words].add(whole)
    for clip, text, whole in zip(clips, written, wholes, strict=True):
        if len(spellings[clip.words]) == 1 or whole == clip.words:
            kept.append(clip)
        else:
            reason = f"{text!r} and a different label both read as {clip.text!r}. Write only what is said."
            left_out.append(LeftOut(clip.name, reason))
    return kept, left_out, unlabelled


def labels_as_found(
    folder: Path, labels: Path | None
) -> tuple[list[LabelledClip], list[LeftOut], list[Path]]:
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
            reason = f"the label in {labels}, line {row.line}, {problem}."
            left_out.append(LeftOut(name or "(no file name)", reason))
    clips, unlabelled = [], []
    written = {path for path, own in rows.items() if any(row.cells["text"] for row in own)}
    for path in sorted({*files.videos, *rows}):
        try:
            own = [_from_rows(path, rows[path])] if path in written else _from_beside(path, files)
            speaker = rows[path][0].cells.get("speaker", "") if rows[path] else ""
            clips += [replace(clip, speaker=speaker) for clip in own]
            unlabelled += [] if own else [path]
        except LabelError as error:
            left_out.append(LeftOut.because(path, error))
    for path, video in files.orphans():
        if video and video not in written:
            doubt = "its name does not say that it is in English and complete, so it is not used."
            left_out.append(LeftOut(str(path), f"{doubt} If it is, call it {video.stem}{path.suffix}."))
        elif not written:
            stray = "this label has no clip. Check the name, which for subtitles is CLIP.srt or CLIP.en.srt."
            left_out.append(LeftOut(str(path), stray))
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
            paths = sorted(p for p in folder.iterdir() if not p.name.startswith(".") and not p.is_dir())
        except OSError as error:
            raise LabelError(f"{folder}: cannot open the folder ({error.strerror}).") from error
        self.videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._videos_by_stem: dict[str, list[Path]] = defaultdict(list)
        self._beside: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path in self.videos:
            self._videos_by_stem[_key(path.stem)].append(path)
        for path in paths:
            self._by_name[_key(path.name)].append(path)
            if label := _LABEL_BESIDE.fullmatch(_key(path.name)):
                name = _key(path.stem) if _key(path.stem) in self._videos_by_stem else label[1]
                self._beside[name, label[2] or "subtitles"].append(path)

    def called(self, name: str) -> list[Path]:
        matches = self._by_name.get(_key(name), [])
        return [path for path in matches if path.name == name] or matches

    def videos_called(self, name: str) -> list[Path]:
        written = PurePosixPath(name.replace("\\", "/"))
        nested = len(written.parts) > 1 and not written.is_absolute() and ".." not in written.parts
        if nested and len(name) < 256 and (self.folder / written).is_file():
            return [self.folder / written]
        return self.called(written.name) or self._videos_by_stem.get(_key(written.name), [])

    def beside(self, video: Path, kind: str) -> list[Path]:
        """Its labels of one kind: those spelled as it is first, and then those with no language."""
        found = self._beside[_key(video.stem), kind] + self._beside[_key(video.name), kind]
        return sorted(found, key=lambda path: (not path.name.startswith(video.stem), len(path.stem)))

    def orphans(self) -> Iterator[tuple[Path, Path | None]]:
        """Labels that no video takes. With each, the video whose name it has before a tag such as `.es`."""
        for (name, _), own in self._beside.items():
            stems = (name[:end] for end in range(len(name), 0, -1) if name[end : end + 1] == ".")
            video = next((video for stem in stems for video in self.videos_called(stem)), None)
            yield from () if self.videos_called(name) else ((path, video) for path in own)


def _label_file(files: _Files) -> Path | None:
    found = [path for name in LABEL_FILES for path in files.called(name)]
    if len(found) > 1:
        raise LabelError(f"{files.folder}: both {found[0].name} and {found[1].name} are here. Keep one.")
    return found[0] if found else None


def labelled(path: Path, text: str) -> LabelledClip:
    if len(text) > MAX_LABEL_CHARACTERS:
        raise LabelError(f"its label is over the limit of {MAX_LABEL_CHARACTERS} characters.")
    words = spoken_words(text)
    if not words:
        raise LabelError("its label is empty, or only markup. Write what is said.")
    return LabelledClip(path, " ".join(text.split()), words)


def _from_rows(path: Path, rows: list[Row]) -> LabelledClip:
    clips = [labelled(path, label_text(row.cells["text"])) for row in rows]
    for row, clip in zip(rows, clips, strict=True):
        if clip.words != clips[0].words:
            raise LabelError(f"it has different labels in lines {rows[0].line} and {row.line}. Keep one.")
    return clips[0]


def _from_beside(path: Path, files: _Files) -> list[LabelledClip]:
    """A .txt may be a correction, so it beats subtitles that differ, unless it is too long for one clip."""
    texts, aligns, subtitles = (files.beside(path, kind) for kind in ("txt", "align", "subtitles"))
    if aligns and not texts:
        return [label_from_align(path, aligns[0])]
    said = said_in(read_text(texts[0], LabelError)) if texts else None
    if said is None or (subtitles and len(said) > MAX_LABEL_CHARACTERS):
        return _from_subtitles(path, subtitles[0]) if subtitles else []
    whole = labelled(path, said)
    with suppress(LabelError):
        clips = _from_subtitles(path, subtitles[0]) if subtitles else []
        if whole.words == tuple(word for clip in clips for word in clip.words):
            return clips
    return [whole]


def _from_subtitles(path: Path, subtitles: Path) -> list[LabelledClip]:
    text = read_text(subtitles, LabelError)
    try:
        return [
            replace(labelled(path, " ".join(cue.text for cue in cues)), span=span, cues=cues)
            for span, cues in utterances_of(read_cues(text))
        ] or [labelled(path, "")]
    except LabelError as error:
        raise LabelError(f"in {subtitles.name}, {error}") from error


def label_from_align(path: Path, align: Path) -> LabelledClip:
    try:
        lines = [line.split() for line in read_text(align, LabelError).splitlines() if line.strip()]
        said = [(word, int(a), int(b)) for a, b, word in lines if word.lower() not in ("sil", "sp")]
    except ValueError as error:
        raise LabelError(f"{align.name} is not a GRID alignment: each line is `start end word`.") from error
    times = tuple((start / _ALIGN_TICKS_PER_SECOND, end / _ALIGN_TICKS_PER_SECOND) for _, start, end in said)
    return replace(labelled(path, " ".join(word for word, _, _ in said)), word_times=times)

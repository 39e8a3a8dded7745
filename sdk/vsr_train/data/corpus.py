"""Finds the labelled clips of a corpus: a plain labelled folder, or GRID or LRW as they are published."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vsr_calibration.splits import SPLITS_FILE
from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import (
    LABEL_FILES,
    VIDEO_SUFFIXES,
    LabelledClip,
    LeftOut,
    label_from_align,
    labelled,
    read_labels,
)
from vsr_runtime.text.tokenizer import CHARACTERS, WORD_START
from vsr_train.data.splits import Listing, Splits, split_corpus
from vsr_train.data.word_times import add_word_times

WORD_TIMES_FILE = "word_times.csv"
"""A corpus's own, which holds unless another is named."""
_GRID_SPEAKER = re.compile(r"(s\d+)(?:[._-].*)?", re.IGNORECASE)
_LRW_PARTS = {"train": "train", "val": "validation", "test": "test"}


def list_corpus(folder: Path, labels: Path | None = None) -> Listing:
    files = sorted(files_under(folder))
    if labels is None and _only_in_subfolders(folder, files):
        if listing := published_layout(folder, files):
            return listing
        raise LabelError(
            f"{folder}: the videos lie in subfolders, but not as in GRID (s1/*.mpg, with .align files) "
            "or LRW (WORD/train/*.mp4). Add a metadata.csv that names them, or run `vsr-sdk prepare`."
        )
    clips, left_out = read_labels(folder, labels)
    return Listing(clips=clips, left_out=left_out)


def published_layout(folder: Path, files: list[Path]) -> Listing | None:
    """GRID or LRW, if the files lie as theirs do."""
    if not _only_in_subfolders(folder, files):
        return None
    videos = list(filter(is_video, files))
    if aligns := [path for path in files if path.suffix.lower() == ".align"]:
        return _grid(folder, videos, aligns)
    if all(path.parent.name.lower() in _LRW_PARTS and path.parent.parent != folder for path in videos):
        return _lrw(videos)
    return None


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _only_in_subfolders(folder: Path, files: list[Path]) -> bool:
    on_top = (path for path in files if path.parent == folder)
    return any(map(is_video, files)) and not any(
        path.name.lower() in LABEL_FILES or is_video(path) for path in on_top
    )


def files_under(folder: Path) -> Iterator[Path]:
    """Links are followed, since large corpora are often put together from them, but each folder only once."""
    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if Path(parent).resolve() in visited:
            folders.clear()
            continue
        visited.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _grid(folder: Path, videos: list[Path], aligns: list[Path]) -> Listing:
    """Downloads nest their folders differently. Each file lies somewhere under one named for its speaker."""

    def key(path: Path) -> tuple[str, str]:
        parents = [*reversed(path.relative_to(folder).parent.parts), folder.resolve().name]
        speakers = (match[1].lower() for name in parents if (match := _GRID_SPEAKER.fullmatch(name)))
        return next(speakers, ""), path.stem.lower()

    align_of = {key(path): path for path in aligns}
    listing = Listing([], [])
    for video in videos:
        try:
            if key(video) not in align_of:
                raise LabelError("the clip has no .align file under its speaker's name.")
            listing.clips.append(
                replace(label_from_align(video, align_of[key(video)]), speaker=key(video)[0])
            )
        except LabelError as error:
            listing.left_out.append(LeftOut.because(video, error))
    if not listing.clips:
        raise LabelError(f"{folder}: no clip has a usable label. For example, {listing.left_out[0]}")
    return listing


def _lrw(videos: list[Path]) -> Listing:
    clips = [labelled(video, video.parent.parent.name) for video in videos]
    return Listing(clips, [], {video: _LRW_PARTS[video.parent.name.lower()] for video in videos})


@dataclass(frozen=True)
class Corpus:
    folder: Path
    labels: Path | None = None
    word_times: Path | None = None
    splits: str | Path | None = None

    def read(self) -> tuple[Splits, list[LeftOut]]:
        listing = list_corpus(self.folder, self.labels)
        listing = replace(listing, clips=with_word_times(listing.clips, self.folder, self.word_times))
        own = self.folder / SPLITS_FILE
        return split_corpus(listing, self.splits or (own if own.is_file() else None)), listing.left_out


def with_word_times(clips: list[LabelledClip], folder: Path, table: Path | None) -> list[LabelledClip]:
    if table is not None:
        return add_word_times(clips, table)
    own = folder / WORD_TIMES_FILE
    return add_word_times(clips, own, strict=False) if own.is_file() else clips


def characters_for(words: Iterable[str]) -> list[str]:
    """A new network's tokens: a to z, to which accented letters fold, and the letters of other scripts."""
    letters = sorted(
        one
        for one in set().union(*words)
        if unicodedata.category(one)[0] in "LM" and "LATIN" not in unicodedata.name(one, "")
    )
    return [*CHARACTERS, *letters, *(WORD_START + letter for letter in letters)]

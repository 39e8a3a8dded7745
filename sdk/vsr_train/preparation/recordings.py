"""Finds the recordings in a tree of folders, with whatever texts, speakers and word times they come with."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import LABEL_FILES, LabelledClip, LeftOut, labels_as_found
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.text_file import read_text
from vsr_train.data.corpus import files_under, is_video, published_layout, with_word_times

_SAMPLED_BYTES = 1 << 16
_LRS_WORD = re.compile(r"^(\S+)[ \t]+(\d+\.\d+)[ \t]+(\d+\.\d+)[ \t]+-?[\d.]+[ \t]*$", re.MULTILINE)


def find_recordings(
    folder: Path, outside: Path, word_times: Path | None = None
) -> tuple[list[LabelledClip], list[LeftOut]]:
    """Those without a text have no words. Nothing under `outside` counts."""
    if not folder.is_dir():
        raise LabelError(f"{folder}: this is not a folder. Name the folder that holds the videos.")
    files = sorted(files_under(folder))
    apart = {
        one for one in {path.parent for path in files} if one.resolve().is_relative_to(outside.resolve())
    }
    files = [path for path in files if path.parent not in apart]
    if not any(map(is_video, files)):
        raise LabelError(
            f"{folder}: there is no video here, outside {outside}. Name the folder that holds them."
        )
    labelled, left_out = _folder_by_folder(files)
    for clip in _published(folder, files):
        own = labelled.get(clip.path, clip)
        labelled[clip.path] = replace(own, speaker=own.speaker or clip.speaker)
    left_out = [problem for problem in left_out if Path(problem.file) not in labelled]
    clips = with_word_times(list(map(_with_lrs_times, labelled.values())), folder, word_times)
    timed, refused = {clip.path: clip for clip in clips}, {problem.file for problem in left_out}
    videos = (path for path in files if is_video(path) and str(path) not in refused)
    return [timed.get(path) or LabelledClip(path, "", ()) for path in videos], left_out


def _published(folder: Path, files: list[Path]) -> list[LabelledClip]:
    """LRW's files are named for their word too, which tells them from footage in folders like `ann/train`."""
    try:
        listing = published_layout(folder, files)
    except LabelError:  # alignments that belong to none of these videos
        return []
    clips = listing.clips if listing else []
    return [
        one
        for one in clips
        if one.word_times or one.path.stem.casefold().startswith(f"{one.text.casefold()}_")
    ]


def _folder_by_folder(files: list[Path]) -> tuple[dict[Path, LabelledClip], list[LeftOut]]:
    """A label file may name clips in the folders below it, and then beats what lies there."""
    clips: dict[Path, LabelledClip] = {}
    left_out = []
    for folder in sorted(
        {path.parent for path in files if is_video(path) or path.name.lower() in LABEL_FILES}
    ):
        # A corpus has no commands to keep apart, and a new recording must not change the old ones' labels.
        labelled, problems, _ = labels_as_found(folder, None)
        for path, own in groupby(labelled, lambda clip: clip.path):
            clips.setdefault(path, _whole(list(own)))
        # Texts without a clip are notes, or GRID's alignments.
        left_out += [one for one in problems if Path(one.file).suffix.lower() not in (".txt", ".align")]
    return clips, left_out


def _whole(clips: list[LabelledClip]) -> LabelledClip:
    """A recording with subtitles comes as a clip for each utterance."""
    if not (cues := tuple(cue for clip in clips for cue in clip.cues)):
        return clips[0]
    words = tuple(word for clip in clips for word in clip.words)
    return LabelledClip(
        clips[0].path, " ".join(clip.text for clip in clips), words, clips[0].speaker, cues=cues
    )


def label_of(recording: LabelledClip) -> str:
    """A recording is cut again when this changes."""
    cues = [(cue.start, cue.end, cue.text, cue.overlaps) for cue in recording.cues]
    return json.dumps(cues) if cues else recording.text


def _with_lrs_times(clip: LabelledClip) -> LabelledClip:
    """LRS's long recordings list each word with its start, its end and a score."""
    with suppress(LabelError):
        rows = _LRS_WORD.findall(read_text(clip.path.with_suffix(".txt"), LabelError))
        timed = [word for text, start, end in rows for word in _spread(text, float(start), float(end))]
        if tuple(word for word, _ in timed) == clip.words:
            return replace(clip, word_times=tuple(span for _, span in timed))
    return clip


def _spread(text: str, start: float, end: float) -> Iterator[tuple[str, tuple[float, float]]]:
    """A number is several words."""
    words = () if text.startswith("{") else spoken_words(text)
    for index, word in enumerate(words):
        share = (end - start) / len(words)
        yield word, (round(start + index * share, 3), round(start + (index + 1) * share, 3))


def key_of(video: Path) -> str:
    """By content, so that it holds after a move and on another machine, and a copy is known as one."""
    size = video.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with video.open("rb") as file:
        for start in (0, size // 2, max(size - _SAMPLED_BYTES, 0)):
            file.seek(start)
            digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()[:16]

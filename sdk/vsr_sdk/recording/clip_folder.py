"""The takes on disk, which is the only record of them. No clip is ever overwritten or erased."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from vsr_runtime.errors import LabelError, OutputError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.labels import VIDEO_SUFFIXES, pair_labels
from vsr_sdk.recording.history import Step, no_change
from vsr_sdk.recording.label_table import LabelTable

_OURS = re.compile(r"take-\d+\.(webm|mp4)")


@dataclass(frozen=True)
class TakeFile:
    name: str
    """Its path within the folder."""
    path: Path
    text: str | None
    """Empty for talk, and None if it has no label."""
    version: tuple[int, int]
    """Its size and modification time, which tell it from an earlier file of the same name."""


class ClipFolder:
    """Talk and removed takes lie in subfolders, where `vsr-sdk enroll --video` does not look."""

    def __init__(self, path: Path) -> None:
        self.path, self.talk, self._removed = path, path / "talk", path / "removed"

    def takes(self) -> list[TakeFile]:
        """It also drops the rows of takes that have been deleted on disk."""
        if not self.path.exists():
            return []
        clips, problems, unlabelled = pair_labels(self.path, None)
        table = LabelTable(self.path)
        table.write({name: None for name in table.names if _OURS.fullmatch(name) and not self._has(name)})
        mislabelled = (Path(problem.file) for problem in problems)
        texts: dict[Path, str | None] = {}
        for clip in clips:  # a recording that subtitles cut into several clips is no take
            texts[clip.path] = None if clip.path in texts else clip.text
        texts |= dict.fromkeys([*unlabelled, *(one for one in mislabelled if one.parent == self.path)])
        texts |= dict.fromkeys(self.talk.glob("[!.]*"), "")
        videos = sorted(path for path in texts if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file())
        return [self._take(path, texts[path]) for path in videos]

    def take(self, name: str) -> TakeFile:
        for take in self.takes():
            if take.name == name:
                return take
        raise LabelError(f"{name} is no longer in {self.path}. Choose another take.")

    def add(self, text: str, video: Path) -> TakeFile:
        table = LabelTable(self.path)
        used = {path.stem.lower() for path in self.files()}
        stems = (f"take-{number:03}" for number in count(1))
        stem = next(stem for stem in stems if stem not in used and not table.mentions(stem))
        path = (self.path if text else self.talk) / f"{stem}{video.suffix}"
        write_file(path, video, force=False)
        table.write({path.name: text} if text else {})
        return self._take(path, text)

    def relabel(self, texts: Mapping[TakeFile, str | None]) -> Step:
        table = LabelTable(self.path)
        texts = {take: text for take, text in texts.items() if take.path.exists()}
        for take in texts:
            if not table.can_edit(take.name):
                raise LabelError(f"{take.name} is labelled in your own label file. Change its text there.")
        table.write({take.name: text for take, text in texts.items()})
        return lambda: self.relabel({replace(take, text=text): take.text for take, text in texts.items()})

    def remove(self, take: TakeFile) -> Step:
        """Sets it aside with its text."""
        if not take.path.exists():
            return no_change
        stems = (take.path.stem + (f"-{number}" if number else "") for number in count())
        used = {path.stem for path in self._removed.glob("*")}
        kept = self._removed / (next(stem for stem in stems if stem not in used) + take.path.suffix)
        note, sidecar = kept.with_suffix(".txt"), take.path.with_suffix(".txt")
        moves = {take.path: kept} | ({sidecar: note} if sidecar.exists() else {})
        if take.text and sidecar not in moves:
            write_file(note, take.text.encode())
        _move(moves)
        in_table = take.name in LabelTable(self.path).names
        LabelTable(self.path).write({take.name: None} if in_table else {})

        def restore() -> Step:
            _move({place: origin for origin, place in moves.items()})
            note.unlink(missing_ok=True)
            LabelTable(self.path).write({take.name: take.text} if in_table else {})
            return lambda: self.remove(take)

        return restore

    def files(self) -> list[Path]:
        """With every clip that is here or has been set aside."""
        return [path for folder in (self.path, self.talk, self._removed) for path in folder.glob("*")]

    def _has(self, name: str) -> bool:
        return (self.path / name).exists()

    def _take(self, path: Path, text: str | None) -> TakeFile:
        stat = path.stat()
        return TakeFile(path.relative_to(self.path).as_posix(), path, text, (stat.st_size, stat.st_mtime_ns))


def _move(moves: Mapping[Path, Path]) -> None:
    for source, target in moves.items():
        if target.exists():
            raise OutputError(f"{target}: another file has taken this name. The earlier one is {source}.")
        try:
            target.parent.mkdir(exist_ok=True)
            source.rename(target)
        except OSError as error:
            raise OutputError(f"{source}: cannot move it ({error.strerror}). Check the folder.") from error

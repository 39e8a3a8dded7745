"""The folder that takes are saved in, as they come. What is already there is never lost."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import check_file_target, write_file
from vsr_runtime.text.labels import LABEL_FILES, pair_labels
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.text_file import read_text

_OURS = re.compile(r"take-\d+\.(webm|mp4)")
_HEADER = "file_name,text"


class ClipFolder:
    def __init__(self, path: Path, script: Sequence[str]) -> None:
        self.path, self.script = path, script
        check_file_target(path / ".writable", force=True)
        clips = pair_labels(path, None)[0] if path.exists() else []
        recorded: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for clip in reversed(clips):
            if _OURS.fullmatch(clip.path.name):
                recorded[clip.words].append(clip.path)
        self.takes = [own.pop() if (own := recorded[spoken_words(text)]) else None for text in script]
        """For each sentence, its clip."""
        self.others = len(clips) - sum(take is not None for take in self.takes)

    def save(self, index: int, video: bytes) -> None:
        """A retake replaces the sentence's clip."""
        if (earlier := self.takes[index]) is not None:
            write_file(earlier, video)
            return
        take = self.free_name("take-{:03}", ".mp4" if video[4:8] == b"ftyp" else ".webm")
        write_file(take, video, force=False)
        self._label(take, self.script[index])
        self.takes[index] = take

    def free_name(self, pattern: str, suffix: str) -> Path:
        """One that no file and no label has."""
        stems = {path.stem.lower() for path in self._files()}
        labels = "".join(read_text(path, LabelError) for path in self._label_files()).lower()
        names = (pattern.format(number) for number in count(1))
        return self.path / (next(name for name in names if name not in stems and name not in labels) + suffix)

    def _label(self, take: Path, text: str) -> None:
        table = next(iter(self._label_files()), self.path / LABEL_FILES[0])
        rows = read_text(table, LabelError) if table.exists() else _HEADER
        if rows.partition("\n")[0] != _HEADER:  # the user's own layout, which stays as it is
            write_file(take.with_suffix(".txt"), text.encode(), force=False)
            return
        row = io.StringIO()
        # A spreadsheet would run a cell that starts with a sign as a formula.
        csv.writer(row, lineterminator="\n").writerow([take.name, " " * (text[0] in "=+-@") + text])
        write_file(table, f"{rows.rstrip()}\n{row.getvalue()}".encode())

    def _files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.exists() else []

    def _label_files(self) -> list[Path]:
        return [path for path in self._files() if path.name.lower() in LABEL_FILES]

"""A contact sheet of each speaker's clips, on which a stranger stands out."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.progress import OnProgress, Progress
from vsr_train.preparation.face_chips import CHIP_SIDE, chips_of
from vsr_train.preparation.speakers import spread
from vsr_train.preparation.tables import Entry, id_of
from vsr_train.preparation.workers import Workers

_FOLDER = "speakers"
_MOST_FACES, _COLUMNS, _CAPTION_HEIGHT = 48, 8, 16
_OWN_NAME = re.compile(r".*\.[0-9a-f]{8}\.jpg")


def update_sheets(
    corpus: Path, entries: Sequence[Entry], workers: Workers, on_progress: OnProgress
) -> dict[str, str]:
    """Each speaker's sheet. Its name says which clips it shows, so only those that have changed are drawn."""
    by_speaker = defaultdict(list)
    for entry in entries:
        by_speaker[entry.speaker].append(entry)
    sheets, shown = {}, {}
    for speaker, own in by_speaker.items():
        clips, slug = _varied(own), re.sub(r"[^A-Za-z0-9-]+", "_", speaker)[:40]
        sheets[speaker] = f"{_FOLDER}/{slug or 'unknown'}.{sha256_of(repr(clips).encode())[:8]}.jpg"
        shown[sheets[speaker]] = clips
    missing = [(sheet, clips) for sheet, clips in shown.items() if not (corpus / sheet).exists()]
    for done, _ in enumerate(workers.each(partial(_draw, corpus), missing), start=1):
        on_progress(Progress("drawing contact sheets", done, len(missing)))
    for path in list((corpus / _FOLDER).glob("*.jpg")):
        if _OWN_NAME.fullmatch(path.name) and f"{_FOLDER}/{path.name}" not in shown:
            path.unlink()
    return sheets


def _varied(entries: Sequence[Entry]) -> list[str]:
    """Mistakes come a recording at a time, so each recording is shown once before any is shown again."""
    firsts = {entry.recording: entry.name for entry in reversed(entries)}
    chosen = set(spread(list(firsts.values()), _MOST_FACES))
    chosen.update(
        spread([entry.name for entry in entries if entry.name not in chosen], _MOST_FACES - len(chosen))
    )
    return [entry.name for entry in entries if entry.name in chosen]


def _draw(corpus: Path, job: tuple[str, list[str]]) -> None:
    name, clips = job
    height, width = CHIP_SIDE + _CAPTION_HEIGHT, CHIP_SIDE + 2
    sheet = np.zeros((-(-len(clips) // _COLUMNS) * height, min(len(clips), _COLUMNS) * width, 3), np.uint8)
    for index, clip in enumerate(clips):
        top, left = index // _COLUMNS * height, index % _COLUMNS * width + 1
        for chip in chips_of(corpus / clip, parts=1):
            sheet[top : top + CHIP_SIDE, left : left + CHIP_SIDE] = chip[..., ::-1]
        corner = (left, top + height - 4)
        cv2.putText(
            sheet, id_of(clip), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.36, (255, 255, 255), 1, cv2.LINE_AA
        )
    write_file(corpus / name, cv2.imencode(Path(name).suffix, sheet)[1].tobytes())

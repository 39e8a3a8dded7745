"""Aligned faces from a clip, as dlib's network takes them, placed by our own face mesh."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_mesh import Face
from vsr_runtime.vision.tracker import FaceTracker
from vsr_runtime.vision.video import read_video

CHIP_SIDE = 150
# The eyes' corners and the base of the nose: in the mesh, and in dlib's chip as x + iy.
_POINTS = [263, 362, 33, 133, 2]
_IN_CHIP = np.array([110.96 + 46.35j, 89.61 + 47.90j, 37.06 + 46.37j, 58.41 + 47.91j, 74.01 + 87.78j])
_MOST_PICTURES = 18
_LONGEST_SECONDS = 20


def chips_of(video: Path, parts: int = 3) -> Pixels:
    """(N, 150, 150, 3): a face from each equal part of the clip that shows one, from near its middle."""
    try:
        pictures = _spread_pictures(video)
    except VideoError:
        pictures = []
    chips = []
    for part in np.array_split(np.arange(len(pictures)), parts):
        for index in sorted(part, key=lambda index: abs(2 * index - part[0] - part[-1]))[:3]:
            if face := FaceTracker().track(pictures[index]):
                chips.append(chip_of(pictures[index], face))
                break
    return np.array(chips, np.uint8).reshape(-1, CHIP_SIDE, CHIP_SIDE, 3)


def _spread_pictures(video: Path) -> Sequence[Pixels]:
    """The length is known only at the end, so every other picture is let go whenever there are too many."""
    pictures: list[Pixels] = []
    step = 1
    for tick, picture in enumerate(read_video(video, (0, _LONGEST_SECONDS), _LONGEST_SECONDS + 1 / FPS)):
        if tick % step == 0:
            pictures.append(picture)
        if len(pictures) > _MOST_PICTURES:
            pictures, step = pictures[::2], 2 * step
    return pictures


def chip_of(picture: Pixels, face: Face) -> Pixels:
    marks = face.points[_POINTS] @ np.array([1, 1j])
    centred = marks - marks.mean()
    turn = np.vdot(centred, _IN_CHIP - _IN_CHIP.mean()) / np.vdot(centred, centred)
    shift = _IN_CHIP.mean() - turn * marks.mean()
    # Near the picture's own scale first, as bilinear sampling alone would alias.
    fine = max(round(1 / abs(turn)), 1)
    warp = fine * np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    warp[:, 2] += (fine - 1) / 2
    large = cv2.warpAffine(picture, warp, (fine * CHIP_SIDE, fine * CHIP_SIDE))
    return cv2.resize(large, (CHIP_SIDE, CHIP_SIDE), interpolation=cv2.INTER_AREA)

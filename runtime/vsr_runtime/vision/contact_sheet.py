"""A clip's crops as one picture."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import OutputError
from vsr_runtime.limits import FPS
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthFrame

_COLUMNS = 15
_CAPTION_HEIGHT = 16
_WHITE, _RED = (255, 255, 255), (80, 80, 255)


def contact_sheet(mouth_frames: Sequence[MouthFrame], spec: CropSpec) -> Pixels:
    """Every crop in order, in BGR. Under each is its time, or in red why it cannot be read."""
    height, width, count = spec.height + _CAPTION_HEIGHT, spec.width + 2, len(mouth_frames)
    sheet = np.zeros((-(-count // _COLUMNS) * height, min(count, _COLUMNS) * width, 3), np.uint8)
    for index, mouth_frame in enumerate(mouth_frames):
        mouth, problem = mouth_frame.mouth, mouth_frame.problem
        top, left = index // _COLUMNS * height, index % _COLUMNS * width + 1
        if mouth is not None:
            sheet[top : top + spec.height, left : left + spec.width] = np.atleast_3d(mouth.pixels)[..., ::-1]
        caption = problem.name.lower().replace("_", " ") if problem else f"{index / FPS:.2f} s"
        corner, colour = (left, top + height - 4), _RED if problem else _WHITE
        cv2.putText(sheet, caption, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)
    return sheet


def encode_picture(picture: Pixels, path: Path) -> bytes:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise OutputError(f"{path}: name a .png or .jpg file.")
    return cv2.imencode(path.suffix, picture)[1].tobytes()

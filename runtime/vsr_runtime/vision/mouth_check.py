"""Whether a tracked mouth can be read. The mesh follows a face whatever hides its lips."""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels

MIN_EYE_DISTANCE = 14
CROPPED_ADVICE = (
    "If the video is already cropped to the mouth, say so with --cropped (cropped=True in Python)."
)
DARKEST_MEAN = 12
_DIM_MEAN = 30
# Plain covers measure under 0.03, and bare mouths over 0.07, even behind a beard at a low bit rate.
_WEAKEST_SEAM = 0.04
# Sample positions in half mouth widths: across from the middle, and down from the line between the lips.
_ACROSS = np.linspace(-1, 1, 21, dtype=np.float32)
_DOWN = np.linspace(-0.75, 0.75, 25, dtype=np.float32)[:, None]


class Problem(Enum):
    """Each value is the cause, then the remedy."""

    NO_FACE = "the face is lost", "Keep the whole face in view, and turned to the camera."
    NO_WHOLE_FACE = "no whole face shows", f"Keep the whole face in view. {CROPPED_ADVICE}"
    NO_LIGHT = "the face is lost", "The picture is too dark: add light from the front."
    NEW_FACE = "the picture cuts to a different-looking speaker", "Keep one speaker in view."
    NO_FRAMES = "frames are missing", "Record at a steady 15 fps or more."
    OUT_OF_FRAME = "the mouth is out of frame", "Keep the whole face in view."
    TOO_SMALL = "the face is too small to read", "Move closer, or record at a higher resolution."
    TOO_DARK = "the mouth is too dark to read", "Add light from the front."
    PULSING = "the light pulses", "Use a steady light, and not an infrared camera."
    BANDS = "the light flickers in rolling bands", "Use another lamp, or the camera's anti-flicker setting."
    COVERED = "the mouth is covered", "Keep hands, masks and microphones away, and the picture clear."


@dataclass(frozen=True)
class MouthCrop:
    pixels: Pixels
    lips: Floats  # (40, 2), in crop pixels
    eye_distance: float = 0.0  # in picture pixels, or zero where only the crop is known
    width: float = 0.0  # the mouth's, likewise
    in_frame: bool = True
    is_new: bool = True  # false where it repeats another tick's picture


def find_problem(mouth: MouthCrop, looks_for_cover: bool = True) -> Problem | None:
    if not mouth.in_frame:
        return Problem.OUT_OF_FRAME
    if mouth.eye_distance < MIN_EYE_DISTANCE:
        return Problem.TOO_SMALL
    if cv2.mean(mouth.pixels.reshape(len(mouth.pixels), -1))[0] < DARKEST_MEAN:
        return Problem.TOO_DARK
    if looks_for_cover and seam_contrast(mouth.pixels, mouth.lips) < _WEAKEST_SEAM:
        return Problem.TOO_DARK if mouth.pixels.mean() < _DIM_MEAN else Problem.COVERED
    return None


def is_unlit(picture: Pixels) -> bool:
    sparse = max(max(picture.shape) // 48, 1)
    return bool(np.percentile(picture[::sparse, ::sparse], 99) < _DIM_MEAN)


def seam_contrast(crop: Pixels, lips: Floats) -> float:
    """How dark a line runs between the mouth's corners, as a share of the crop's brightness.

    Lips of any colour, open or shut, show one, so its absence is strong evidence of a cover. Fingers and
    pleats show lines too, but so do beards and coding noise: those cases are left to the verifier.
    """
    gray = (crop if crop.ndim == 2 else cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)).astype(np.float32)
    middle, half = (lips[0, 0] + lips[10, 0]) / 2, max((lips[10, 0] - lips[0, 0]) / 2, 1)
    x = middle + half * _ACROSS
    between = (lips[20:31] + lips[[20, *range(39, 29, -1)]]) / 2
    y = np.interp(x, between[:, 0], between[:, 1]).astype(np.float32) + half * _DOWN
    straightened = cv2.remap(
        gray, np.tile(x, (len(y), 1)), y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    smooth = cv2.blur(straightened, (5, 1))
    from_above, from_below = np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1]
    valleys = (np.minimum(from_above, from_below) - smooth)[6:-6, 2:-2].max(axis=0)
    return float(np.sort(valleys)[len(valleys) // 2] / (cv2.mean(gray)[0] + 1))

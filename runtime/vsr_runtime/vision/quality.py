"""The picture's quality over time: which frames are new, where it freezes, and whether the light flickers."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.mouth_check import DARKEST_MEAN, MouthCrop
from vsr_runtime.vision.movement import MOVING_FROM

HARMLESS_FRAMES = 2
"""A camera of 10 fps misses this many ticks in a row. They hide no word."""
# In grey levels. Resting lips in dim light change by more than this, and a copied picture by less.
_FROZEN_BELOW = 0.1
# A repeat that was encoded anew changes by less than this share of the changes before and after it.
_REPEAT_SHARE = 0.25
# The mouth's surroundings are compared on a grid of this size, whose middle holds the lips.
_GRID, _LIPS = 20, np.s_[4:16, 4:16]


@dataclass(frozen=True)
class PictureQuality:
    """How well the camera showed the mouth. A value is None where crops alone cannot tell."""

    fps: float | None = None
    """New pictures a second, up to 25. Repeated and unreadable ones do not count."""
    mouth_width: float | None = None
    """In pixels of the camera's picture."""
    light: float | None = None
    """The mean brightness around the mouth, from 0 to 1."""
    sharpness: float | None = None
    """Fine detail as a share of the contrast: the deviation of the crop's Laplacian over the crop's own."""


def quality_of(mouths: Sequence[MouthCrop]) -> PictureQuality:
    some = mouths[:: len(mouths) // 4 + 1]
    light, sharpness = [], []
    for mouth in some:
        mean, contrast = cv2.meanStdDev(mouth.pixels)
        light.append(mean.mean() / 255)
        sharpness.append(
            cv2.meanStdDev(cv2.Laplacian(mouth.pixels, cv2.CV_16S))[1].mean() / (contrast.mean() + 1)
        )
    width = fmean(mouth.width for mouth in some)
    fps = round(FPS * fmean(mouth.is_new for mouth in mouths), 1) if width else None
    return PictureQuality(fps, round(width, 1) or None, round(fmean(light), 3), round(fmean(sharpness), 3))


@dataclass(frozen=True)
class Change:
    """From the last lit picture to this tick's, around the mouth."""

    size: float
    """What a change of light does not explain, as a share of the contrast."""
    frozen: bool
    flickers: bool
    """The light changed by far more than the face did."""
    rows: tuple[float, float]
    light: Floats
    """The log gain since the first picture, in bands between those rows of the picture."""


class ChangeMeter:
    """Give it each tick's picture in order."""

    def __init__(self) -> None:
        self._last: Pixels | None = None
        self._light = np.zeros(_GRID, np.float32)

    def measure(self, picture: Pixels, mouth: complex, reach: float) -> Change | None:
        """None if it is too dark. The window is the same in both pictures, so tracking noise stays out."""
        top, left = (max(round(middle - reach), 0) for middle in (mouth.imag, mouth.real))
        side = round(2 * reach)
        stride = max(side // (2 * _GRID), 1)
        window = np.s_[top : top + side : stride, left : left + side : stride, 1]
        new, last = np.ascontiguousarray(picture[window]), self._last
        if not new.size or cv2.mean(new)[0] < DARKEST_MEAN:
            return None
        rows, self._last = (top - stride / 2, top + stride * (len(new) - 0.5)), picture
        if last is picture or last is None or last.shape != picture.shape:
            return Change(0.0, last is picture, False, rows, self._light)
        old = np.ascontiguousarray(last[window])
        before, after = (
            cv2.resize(one.astype(np.float32), (_GRID, _GRID), interpolation=cv2.INTER_AREA) + 1
            for one in (old, new)
        )
        # A rolling shutter turns flicker into bands. The lips fill less than half a row, so take its median.
        ratio = np.log(after / before)
        gain = np.sort(ratio)[:, _GRID // 2]
        residual, self._light = ratio - gain[:, None], self._light + gain
        change, contrast = (cv2.meanStdDev(one[_LIPS])[1].item() for one in (residual * after, after))
        frozen = cv2.norm(new, old, cv2.NORM_L1) < _FROZEN_BELOW * new.size
        flickers = cv2.norm(gain, cv2.NORM_L1) * _GRID > 2 * cv2.norm(residual, cv2.NORM_L1)
        return Change(change / (contrast + 1), frozen, flickers, rows, self._light)


def peak(changes: Sequence[Change]) -> float:
    return max((one.size for one in changes), default=0.0)


def is_repeat(change: Change, before: Sequence[Change], after: Sequence[Change]) -> bool:
    """Lips at rest look like repeats, so only those amid movement are found. A lone dip is speech's own."""
    around = min(peak(before), peak(after))
    dips = [one.size < _REPEAT_SHARE * around for one in (change, *before[-2:], *after[:2])]
    return around > MOVING_FROM and dips[0] and any(dips[1:])


def is_leap(change: Change, after: Sequence[Change] = ()) -> bool:
    """Lips that leave a true rest gather speed. After a freeze, they leap and then go on more slowly."""
    return change.size > max(MOVING_FROM, 2 * peak(after))


def deflickered(pixels: Pixels, rows: Floats, change: Change, around: Sequence[Change]) -> Pixels:
    """Gives each row the mean light of the ticks around, if most flicker. `rows` are the picture's."""
    if 2 * sum(one.flickers for one in around) <= sum(not one.frozen for one in around) + 1:
        return pixels
    bands = np.linspace(*change.rows, 2 * _GRID + 1)[1::2]
    steady = np.average([one.light for one in around], 0, np.hanning(len(around) + 2)[1:-1])
    gain = np.exp(np.interp(rows, bands, steady - change.light))
    return np.asarray((pixels.T * gain).T.clip(0, 255).round(), np.uint8, order="C")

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
# Gaussian noise deviates by 1.48 of its median size. A minimum of such estimates is low, hence the 1.5.
_NOISE_PER_MEDIAN = 1.48 * 1.5
# At 5 fps, this many of the eight ticks around a repeat are repeats too.
_REPEATS_AROUND = 6
# Below this share of the light before and after it, a picture keeps too few grey levels to be brightened.
_PULSE_SHARE = 0.25
# Bands do harm if the deflicker leaves this much log gain a tick, and this share of what there was.
_ROLLING_FROM, _PASSED_SHARE = 0.01, 0.05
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
    brightness: float
    noise: float = 0.0
    """The size that the sensor's noise could explain, from the median change. Most of the face is still."""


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
        if not new.size or (brightness := cv2.mean(new)[0]) < DARKEST_MEAN:
            return None
        rows, self._last = (top - stride / 2, top + stride * (len(new) - 0.5)), picture
        if last is picture or last is None or last.shape != picture.shape:
            return Change(0.0, last is picture, False, rows, self._light, brightness)
        old = np.ascontiguousarray(last[window])
        before, after = (
            cv2.resize(one.astype(np.float32), (_GRID, _GRID), interpolation=cv2.INTER_AREA) + 1
            for one in (old, new)
        )
        # A rolling shutter turns flicker into bands. The lips fill less than half a row, so take its median.
        ratio = np.log(after / before)
        gain = np.sort(ratio)[:, _GRID // 2]
        residual, self._light = ratio - gain[:, None], self._light + gain
        moved = residual * after / (cv2.meanStdDev(after[_LIPS])[1].item() + 1)
        size = cv2.meanStdDev(moved[_LIPS])[1].item()
        frozen = cv2.norm(new, old, cv2.NORM_L1) < _FROZEN_BELOW * new.size
        flickers = cv2.norm(gain, cv2.NORM_L1) * _GRID > 2 * cv2.norm(residual, cv2.NORM_L1)
        # Flicker leaves a residual all over the face too, which is no noise.
        noise = 0.0 if flickers else _NOISE_PER_MEDIAN * np.sort(np.abs(moved), None).item(_GRID**2 // 2)
        return Change(size, frozen, flickers, rows, self._light, brightness, noise)


def peak(changes: Sequence[Change]) -> float:
    return max((one.size for one in changes), default=0.0)


def is_repeat(change: Change, before: Sequence[Change], after: Sequence[Change]) -> bool:
    """Lips at rest look like repeats, so only those amid movement are found. A lone dip is speech's own."""
    around = min(peak(before), peak(after))
    if around <= MOVING_FROM:
        return False
    dips = [one.size < _REPEAT_SHARE * around for one in (change, *before[-2:], *after[:2])]
    if dips[0] and any(dips[1:]):
        return True
    # Spectral subtraction, with the noise floor by minimum statistics. Faint movement sinks under the
    # floor too, so there all but the one new picture on each side must dip.
    floor = min(one.noise for one in (change, *before, *after)) ** 2
    power = around**2 - floor
    dips = [one.size**2 - floor < _REPEAT_SHARE**2 * power for one in (change, *before, *after)]
    return power > max(MOVING_FROM**2, floor) and dips[0] and sum(dips) > _REPEATS_AROUND


def is_dark_pulse(change: Change | None, before: Sequence[Change], after: Sequence[Change]) -> bool:
    lit = min(max((one.brightness for one in side), default=0.0) for side in (before, after))
    return (change.brightness if change else DARKEST_MEAN) < _PULSE_SHARE * lit


def is_leap(change: Change, after: Sequence[Change] = ()) -> bool:
    """Lips that leave a true rest gather speed. After a freeze, they leap and then go on more slowly."""
    return change.size > max(MOVING_FROM, 2 * peak(after))


def _flickers(around: Sequence[Change]) -> bool:
    """Light that holds each level for two ticks changes at only half of them."""
    return 3 * sum(one.flickers for one in around) > sum(not one.frozen for one in around) + 2


def _low_passed(lights: Sequence[Floats] | Floats) -> Floats:
    return np.asarray(np.average(lights, 0, np.hanning(len(lights) + 2)[1:-1]))


def bands_remain(around: Sequence[Change]) -> bool:
    """Whether they roll slowly enough to pass the deflicker's filter. A change of exposure has no bands."""
    if not _flickers(around):
        return False
    gains = np.diff([one.light for one in around], axis=0)
    return bool(_low_passed(gains).std() > max(_ROLLING_FROM, _PASSED_SHARE * gains.std()))


def deflickered(pixels: Pixels, rows: Floats, change: Change, around: Sequence[Change]) -> Pixels:
    """Gives each row the mean light of the ticks around, if they flicker. `rows` are the picture's."""
    if not _flickers(around):
        return pixels
    bands = np.linspace(*change.rows, 2 * _GRID + 1)[1::2]
    steady = _low_passed([one.light for one in around])
    gain = np.exp(np.interp(rows, bands, steady - change.light))
    return np.asarray((pixels.T * gain).T.clip(0, 255).round(), np.uint8, order="C")

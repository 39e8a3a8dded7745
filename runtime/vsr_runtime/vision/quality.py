"""The picture's quality over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import cv2

from vsr_runtime.limits import FPS
from vsr_runtime.vision.mouth_check import MouthCrop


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

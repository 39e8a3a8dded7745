"""A flat map of the lower face that moves with the lips, and a speaker's usual look on it."""

from collections.abc import Sequence

import cv2
import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.data.augment.random_source import RandomSource
from vsr_train.data.augment.shape import BAND, HALF_MOUTH, Reshaped, reshape
from vsr_train.data.training_clip import TrainingClip
from vsr_train.networks.config import View

SIDE = 96
_TOP = 36
_TAKES_PER_PORTRAIT = 4

DOWN, ACROSS = np.indices((SIDE, SIDE), np.float32) - np.array([_TOP, SIDE / 2], np.float32)[:, None, None]
_BETWEEN_CORNERS = np.clip((HALF_MOUTH - np.abs(ACROSS)) / 4, 0, 1)
MOUTH = _BETWEEN_CORNERS * np.clip((1.5 * BAND - np.abs(DOWN - 1.5 * BAND)) / 2 + 0.5, 0, 1)
GAP = _BETWEEN_CORNERS * np.clip((0.5 * BAND - np.abs(DOWN - 1.5 * BAND)) / 2 + 0.5, 0, 1)
UPPER_LIP = (MOUTH - GAP) * (DOWN < 1.5 * BAND)
LOWER_LIP = (MOUTH - GAP) * (DOWN >= 1.5 * BAND)


def laid_on(face: Reshaped, layer: Floats) -> Floats:
    """A layer of the map at each of the face's pixels, (T, h, w)."""
    x, y = (axis.reshape(len(axis), -1) for axis in (face.across + SIDE / 2, face.down + _TOP))
    laid = cv2.remap(layer.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(laid, np.float32).reshape(face.views.shape)


def portrait(takes: Sequence[TrainingClip], view: View) -> Floats:
    """The speaker's mean log brightness on the map, about zero on average."""
    totals = np.zeros((2, SIDE * SIDE))
    for take in takes[:_TAKES_PER_PORTRAIT]:
        face = reshape(take, view, RandomSource(np.random.default_rng(0), strength=0))
        x, y = (
            axis.round().astype(int).clip(0, SIDE - 1) for axis in (face.across + SIDE / 2, face.down + _TOP)
        )
        cells, brightness = (y * SIDE + x).ravel(), np.log(face.views.ravel() + 0.02)
        totals += [
            np.bincount(cells, weights, SIDE * SIDE) for weights in (brightness - brightness.mean(), None)
        ]
    total, count = (cv2.GaussianBlur(layer.reshape(SIDE, SIDE), (0, 0), 1.0) for layer in totals)
    return np.asarray(total / (count + 0.5), np.float32)

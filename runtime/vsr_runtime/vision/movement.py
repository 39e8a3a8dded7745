"""Tells lips that move from lips that rest, whatever a backbone would make of them."""

import math
from collections import deque

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.vision.lip_clip import LipClip

# Lips at rest measure about 0.03, and speech peaks at 0.3.
MOVING_FROM = 0.1
# Speech trails off, so fainter movement counts for a while after clear movement.
_TRAILING_FROM, _TRAILING_FRAMES = 0.065, 12
FEWEST_MOVING_FRAMES = 3
# Over two frames, so that a slow camera's repeated picture is no rest.
LAG = 2
_SIDE = 32
_RIDGE = 1e-6 * np.eye(4)
_MOUTH, _NOSE = np.s_[:, 9:27, 6:26], np.s_[:, 1:8, 4:28]


class MovementDetector:
    """Give it a run of crops in order."""

    def __init__(self) -> None:
        self._recent: deque[Floats] = deque(maxlen=LAG + 1)
        self._since_clear = _TRAILING_FRAMES

    def copy(self) -> "MovementDetector":
        twin = MovementDetector()
        twin._recent.extend(self._recent)
        twin._since_clear = self._since_clear
        return twin

    def moves(self, crop: Pixels) -> bool:
        grey = crop if crop.ndim == 2 else cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
        self._recent.append(np.asarray(cv2.GaussianBlur(small, (5, 5), 0.8), np.float32))
        speed = _lip_speed(self._recent[0], self._recent[-1])
        self._since_clear = 0 if speed >= MOVING_FROM else self._since_clear + 1
        return speed >= (_TRAILING_FROM if self._since_clear < _TRAILING_FRAMES else MOVING_FROM)


def moving_frames(crops: Pixels) -> list[bool]:
    return list(map(MovementDetector().moves, crops))


def is_still(clip: LipClip) -> bool:
    return sum(moving_frames(clip.crops)) < FEWEST_MOVING_FRAMES


def _lip_speed(before: Floats, after: Floats) -> float:
    """The mouth's change, as a share of its contrast."""
    layers = np.ones((5, _SIDE, _SIDE), np.float32)
    layers[0], layers[2] = after - before, (after + before) / 2
    layers[3], layers[4] = (cv2.Sobel(layers[2], -1, across, 1 - across, ksize=1) for across in (0, 1))
    # A mouth is symmetric, so its mirror image cancels light from the side, which would pass for contrast.
    mouth = layers[_MOUTH][2]
    contrast = float(cv2.meanStdDev(mouth + mouth[:, ::-1])[1].item()) / 2
    # Sensor noise changes the nose as much as the lips, and speech does not.
    return math.sqrt(max(_unexplained(layers[_MOUTH]) - _unexplained(layers[_NOSE]), 0)) / (contrast + 1)


def _unexplained(layers: Floats) -> float:
    """The change's power that no change of exposure or wobble of the crop explains."""
    rows = layers.reshape(len(layers), -1)
    moments = cv2.mulTransposed(rows, False, scale=1 / rows.shape[1], dtype=cv2.CV_64F)
    _, weights = cv2.solve(moments[1:, 1:] + _RIDGE, moments[1:, :1], flags=cv2.DECOMP_CHOLESKY)
    return float(moments[0, 0] - moments[0, 1:] @ weights[:, 0])

"""Finds frames that only repeat the last picture, in video whose timestamps do not say so."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels

# In grey levels. A sensor's noise is more than this, and a codec's on a repeated picture less.
_FROZEN_BELOW = 0.2
_JUMP_FROM = 0.1
_SIDE = 12
FEWEST_FROZEN = 3
"""A camera of 10 fps or more repeats fewer."""


@dataclass(frozen=True)
class Change:
    """From one picture to the next, around the mouth."""

    frozen: bool = False
    size: float = 0.0
    """As a share of the contrast."""


def change_between(before: Pixels, after: Pixels, mouth: complex, reach: float) -> Change:
    top, left = (max(round(middle - reach), 0) for middle in (mouth.imag, mouth.real))
    side = round(2 * reach)
    stride = max(side // (4 * _SIDE), 1)
    window = np.s_[top : top + side : stride, left : left + side : stride, 1]
    if before.shape != after.shape or not after[window].size:
        return Change()
    old, new = np.ascontiguousarray(before[window]), np.ascontiguousarray(after[window])
    coarse = cv2.resize(
        cv2.subtract(new, old, dtype=cv2.CV_32F), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
    )
    size, contrast = (cv2.meanStdDev(one)[1].item() for one in (coarse, new))
    return Change(cv2.norm(new, old, cv2.NORM_L1) < _FROZEN_BELOW * new.size, size / (contrast + 1))


def is_jump(change: Change, following: Sequence[Change] = ()) -> bool:
    """Lips that leave a true rest gather speed. After a freeze, they leap and then go on more slowly."""
    return change.size > max([_JUMP_FROM, *(2 * one.size for one in following)])

"""The augmentation of Kim et al.: a mirror, a masked stretch of time and an erased region. For any crop."""

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_train.data.augment.random_source import RandomSource
from vsr_train.networks.config import View

_LONGEST_MASK_SHARE = 0.1


def plain_views(crops: Pixels, view: View, random: RandomSource) -> Floats:
    """(T, H, W[, 3]) to (T, colours, h, w) in 0..1."""
    window = crops[:, view.top : view.top + view.height, view.left : view.left + view.width]
    height, width = view.size
    shrunk = [cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in window]
    views = np.reshape(shrunk, (len(crops), height, width, -1)).transpose(0, 3, 1, 2) / np.float32(255)
    if random.chance(0.5):
        views = views[..., ::-1]
    if random.chance(0.5):
        start = random.rng.integers(len(views))
        views[start : start + random.rng.integers(int(len(views) * _LONGEST_MASK_SHARE) + 1)] = views.mean(0)
    if random.chance(0.5):
        top, left = random.rng.integers(height), random.rng.integers(width)
        views[..., top : top + height // 3, left : left + width // 3] = views.mean()
    return np.ascontiguousarray(views, np.float32)

"""Other mouths: size, lip thickness, how far they open, and where the crop lands."""

from dataclasses import dataclass

import cv2
import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.data.augment.random_source import RandomSource
from vsr_train.data.training_clip import TrainingClip
from vsr_train.networks.config import View

_UPPER = np.arange(11)
_LOWER = np.array([0, *range(19, 9, -1)])
# Top of the upper lip, its underside, top of the lower lip, its underside: each from corner to corner.
_EDGES = np.stack([_UPPER, 20 + _UPPER, 20 + _LOWER, _LOWER])
_COLUMNS = np.linspace(-1.25, 1.25, 21)
BAND = 6
"""On the face map, the height of each lip and of the gap between them."""
HALF_MOUTH = 22
"""On the face map, the distance from the mouth's middle to a corner."""


@dataclass(frozen=True)
class Reshaped:
    """Views (T, h, w), and where each of their pixels lies on a map that moves with the lips."""

    views: Floats
    across: Floats  # zero at the mouth's middle
    down: Floats  # zero at the top of the upper lip


def reshape(take: TrainingClip, view: View, random: RandomSource) -> Reshaped:
    x, y = _camera_grid(take, view, random)
    left, right = take.lips[:, 0, 0], take.lips[:, 10, 0]
    middle, half = ((left + right) / 2)[:, None, None], np.maximum((right - left) / 2, 4)[:, None, None]
    new_half = half.mean() * (half / half.mean()) ** np.float32(random.factor(0.7, 1.9))
    column = (x - middle) / new_half
    source_x = x + np.clip(column, -1, 1) * (half - new_half)

    edges = _lip_edges(take.lips)
    new_edges = _restyled(edges, random)
    rows = np.broadcast_to(np.arange(len(edges), dtype=np.float32)[:, None, None], x.shape)
    index = (column - np.float32(_COLUMNS[0])) / np.float32(_COLUMNS[1] - _COLUMNS[0])
    old, new = (cv2.split(_sample(table, index, rows)) for table in (edges, new_edges))
    y = y.reshape(old[0].shape)
    outside = np.minimum(y - new[0], 0) + np.maximum(y - new[3], 0)
    source_y, down = old[0] + outside, outside
    for band in range(3):
        through = np.clip((y - new[band]) / (new[band + 1] - new[band]), 0, 1)
        source_y += through * (old[band + 1] - old[band])
        down += through * BAND

    frames, height, width = take.crops.shape
    # A box of the view's pixel size does for any position what the network's pooling does on its grid.
    stacked = cv2.blur(take.crops.reshape(-1, width), (view.shrink, view.shrink), anchor=(0, 0))
    centre = (view.shrink - 1) / 2
    source_y = np.clip(source_y.reshape(x.shape) - centre, 0, height - view.shrink - 1) + rows * height
    views = np.concatenate(
        [
            # OpenCV samples pictures of under 32,768 rows.
            _sample(
                stacked[at * height : (at + 128) * height], source_x[at : at + 128] - centre, ys - at * height
            )
            for at in range(0, frames, 128)
            for ys in [source_y[at : at + 128]]
        ]
    )
    return Reshaped(
        views.reshape(x.shape).astype(np.float32) / 255, column * HALF_MOUTH, down.reshape(x.shape)
    )


def _camera_grid(take: TrainingClip, view: View, random: RandomSource) -> tuple[Floats, Floats]:
    """Crop positions of the view's pixels, (T, h, w), under a new pose and a new face shape."""
    frames, height, width = take.crops.shape
    y, x = np.indices(view.size, np.float32) * view.shrink + (view.shrink - 1) / 2
    x, y = x + view.left - width / 2, y + view.top - height / 2
    if random.chance(0.5):
        x = -x
    zoom, aspect, turn = random.factor(0.85, 1.18), random.factor(0.87, 1.15), random.offset(0.12)
    smile, yaw = random.offset(2.5), random.offset(0.004)
    if random.chance(0.15):  # a turned head is narrower, and more so on its far side
        side = random.offset(1)
        x, yaw = x * (1 + 0.2 * abs(side)), 0.007 * side
    x, y = (
        (x + (turn + random.offset(0.08)) * y + yaw * x**2) * zoom * aspect,
        (y - turn * x) * zoom / aspect + smile * (np.minimum(np.abs(x) / 22, 1.3) ** 2 - 0.4),
    )
    x += width / 2 + random.offset(4) + 1.3 * random.field(5, view.size)
    y += height / 2 + random.offset(4) + 1.1 * random.field(5, view.size)
    drift = cv2.resize(random.noise(frames // 8 + 2, 2), (2, frames), interpolation=cv2.INTER_CUBIC)
    shake = random.strength * (
        random.rng.uniform(0, 0.9) * drift + random.rng.uniform(0, 0.3) * random.noise(frames, 2)
    )
    shift = shake.astype(np.float32)[:, :, None, None]
    return x.astype(np.float32) + shift[:, 0], y.astype(np.float32) + shift[:, 1]


def _lip_edges(lips: Floats) -> Floats:
    """(T, columns, 4): the heights of the four lip edges, in order from the top."""
    mean_x = lips[..., 0].mean(axis=0)
    columns = 2 * (mean_x - mean_x[0]) / max(mean_x[10] - mean_x[0], 8) - 1
    edges = []
    for edge in _EDGES:
        weights = np.stack([np.interp(_COLUMNS, columns[edge], point) for point in np.eye(len(edge))])
        edges.append(lips[:, edge, 1] @ weights)
    heights = np.maximum(np.diff(edges, axis=0), 0.3)
    return np.cumsum([edges[0], *heights], axis=0).transpose(1, 2, 0).astype(np.float32, order="C")


def _restyled(edges: Floats, random: RandomSource) -> Floats:
    heights = np.diff(edges, axis=2)
    fullness, opening = random.factor(0.75, 1.4), random.factor(0.7, 2.3)
    # Only a mouth that opens little is opened further.
    opening = min(opening, max(16 / float(heights[..., 1].max()), 1.1))
    gains = np.array([fullness * random.factor(0.75, 1.3), opening, fullness * random.factor(0.8, 1.25)])
    grown = heights * gains - heights
    # The crop follows the mouth's middle, so a mouth grows both ways. The jaw takes the cheeks along.
    top = edges[..., :1] - grown.sum(axis=2, keepdims=True) / 2
    restyled: Floats = np.cumsum(np.concatenate([top, heights + grown], axis=2), axis=2).astype(np.float32)
    return restyled


def _sample(picture: np.ndarray, x: Floats, y: Floats) -> np.ndarray:
    flat_x, flat_y = (np.ascontiguousarray(axis, np.float32).reshape(len(axis), -1) for axis in (x, y))
    return cv2.remap(picture, flat_x, flat_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

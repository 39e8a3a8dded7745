"""MediaPipe's two face detectors: where the faces are, and which way up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.onnx_session import open_session

FACE_MODELS = Path(__file__).with_name("face_models")
_MIN_SCORE, _SURE_SCORE = 0.5, 0.75
_NEAR_SHARE = 0.2
_TILE = 1080


@dataclass(frozen=True)
class Square:
    """A turned square in a picture, in pixels. `angle` is that of the eye line, in radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    def to_picture(self, size: int) -> Floats:
        """The 2x3 map from a `size`-pixel view of this square to the picture."""
        cos, sin = (self.side / size * turn(self.angle) for turn in (math.cos, math.sin))
        middle = (size - 1) / 2
        return np.array(
            [[cos, -sin, self.x - (cos - sin) * middle], [sin, cos, self.y - (sin + cos) * middle]]
        )

    def view(self, picture: Pixels, size: int) -> Pixels:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, self.to_picture(size), (size, size), flags=flags)

    def upright(self) -> tuple[int, int, int, int]:
        """Its x, y, width and height, were it not turned."""
        return (
            round(self.x - self.side / 2),
            round(self.y - self.side / 2),
            round(self.side),
            round(self.side),
        )

    def scaled(self, across: float, down: float) -> "Square":
        return Square(self.x * across, self.y * down, self.side * min(across, down), self.angle)

    def distance_to(self, other: "Square") -> float:
        return math.dist((self.x, self.y), (other.x, other.y))

    def overlaps(self, other: "Square") -> bool:
        return self.distance_to(other) < max(self.side, other.side) / 2


class _Detector:
    def __init__(self, name: str, size: int, grids: list[tuple[int, int]]) -> None:
        """`grids` lists (cells per side, anchors per cell)."""
        self._session = open_session(FACE_MODELS / f"{name}.onnx", threads=1)
        self._size = size
        centres = [
            np.repeat((np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) * size / cells - 0.5, each, 0)
            for cells, each in grids
        ]
        self._anchors = np.concatenate(centres)

    def __call__(self, picture: Pixels, area: Square) -> Iterator[tuple[float, Square]]:
        """Each find's score and box."""
        # Looking at twice the size and halving keeps small faces from breaking up.
        view = cv2.resize(
            area.view(picture, 2 * self._size), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
        )
        offsets, logits = self._session.run(None, {"picture": view[None]})
        scores = 1 / (1 + np.exp(-np.clip(logits[0], -30, 30)))
        to_picture = area.to_picture(self._size)
        for index in np.flatnonzero(scores > _MIN_SCORE):
            rows = offsets.reshape(-1, 8, 2)[index]  # centre, size, two eyes, four more points
            centre, eye, other_eye = (rows[[0, 2, 3]] + self._anchors[index]) @ to_picture[:, :2].T
            x, y = centre + to_picture[:, 2]
            across, down = other_eye - eye
            side = float(rows[1].max()) * area.side / self._size
            yield float(scores[index]), Square(x, y, side, math.atan2(down, across))


@cache
def _short_range() -> _Detector:
    return _Detector("short_range", 128, [(16, 2), (8, 6)])


@cache
def _full_range() -> _Detector:
    return _Detector("full_range", 192, [(48, 1)])


def detect_faces(picture: Pixels, angle: float = 0.0) -> list[Square]:
    """Faces that stand roughly at `angle`, largest first."""
    height, width = picture.shape[:2]
    whole = Square(width / 2, height / 2, max(width, height), angle)
    near = list(_short_range()(picture, whole))
    # The slower detector only adds faces that are smaller than this one.
    if any(score > _SURE_SCORE and box.side > _NEAR_SHARE * whole.side for score, box in near):
        return _largest_first(near)
    return _largest_first([*_full_range()(picture, whole), *near])


def detect_far_faces(picture: Pixels, angle: float = 0.0) -> list[Square]:
    """Faces too small to show in the whole picture, from overlapping tiles of halving size."""
    height, width = picture.shape[:2]
    side = max(width, height) * 9 / 16
    while side >= _TILE / 2:
        xs, ys = (_tile_centres(extent, side) for extent in (width, height))
        found = [face for x in xs for y in ys for face in _full_range()(picture, Square(x, y, side, angle))]
        if found:
            return _largest_first(found)
        side /= 2
    return []


def detect_near(picture: Pixels, last: Square) -> list[Square]:
    """Faces about where one was last seen, however small it is in the whole picture."""
    found = _full_range()(picture, Square(last.x, last.y, 3 * last.side, last.angle))
    return _largest_first([(score, box) for score, box in found if box.overlaps(last)])


def _tile_centres(extent: int, side: float) -> list[float]:
    if extent <= side:
        return [extent / 2]
    count = math.ceil((extent - side) / (0.8 * side)) + 1
    return [float(centre) for centre in np.linspace(side / 2, extent - side / 2, count)]


def _largest_first(scored: list[tuple[float, Square]]) -> list[Square]:
    """After non-maximum suppression."""
    kept: list[Square] = []
    for _, box in sorted(scored, key=lambda one: -one[0]):
        if not any(map(box.overlaps, kept)):
            kept.append(box)
    return sorted(kept, key=lambda box: -box.side)

"""MediaPipe's 468-point face mesh, and the points of it that lip reading uses."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.onnx_session import open_session
from vsr_runtime.vision.face_detector import FACE_MODELS, Square

# Left and right are the picture's.
LEFT_EYE = [33, 160, 158, 133, 153, 144]
RIGHT_EYE = [362, 385, 387, 263, 373, 380]
NOSE = [98, 97, 2, 326, 327]
# Each contour runs from the left corner over the top to the right corner (index 10), and back underneath.
OUTER_LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
INNER_LIPS = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
LIPS = OUTER_LIPS + INNER_LIPS
_SIZE = 192
REGION_MARGIN = 1.5


@dataclass(frozen=True)
class Face:
    points: Floats  # (468, 2), in picture pixels
    presence: float  # a logit: above zero, the mesh believes that this is a face

    def box(self) -> tuple[int, int, int, int]:
        """Its x, y, width and height."""
        (x, y), (width, height) = self.points.min(axis=0), np.ptp(self.points, axis=0)
        return round(x), round(y), round(width), round(height)

    @property
    def eye_span(self) -> float:
        return math.dist(self.points[33], self.points[263])

    @cached_property
    def region(self) -> Square:
        """Where the mesh should look in the next frame."""
        across, down = self.points[263] - self.points[33]
        angle = math.atan2(down, across)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        level = turn.T @ self.points.T
        low, high = level.min(axis=1), level.max(axis=1)
        x, y = turn @ ((low + high) / 2)
        return Square(x, y, REGION_MARGIN * float((high - low).max()), angle)


@cache
def _session() -> Any:
    return open_session(FACE_MODELS / "mesh.onnx", threads=1)


def fit_mesh(picture: Pixels, region: Square, swap_channels: bool = False) -> Face:
    view = region.view(picture, _SIZE)
    if swap_channels:
        view = np.ascontiguousarray(view[..., ::-1])
    points, presence = _session().run(None, {"picture": view[None]})
    to_picture = region.to_picture(_SIZE)
    in_view = points.reshape(-1, 3)[:, :2] - 0.5  # the model measures from pixel corners
    return Face(in_view @ to_picture[:, :2].T + to_picture[:, 2], float(presence[0, 0]))

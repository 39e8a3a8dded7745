"""Faces from an app's own MediaPipe FaceLandmarker, in place of our tracker."""

from typing import Any

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.vision.face_detector import Square
from vsr_runtime.vision.face_mesh import Face
from vsr_runtime.vision.identity import AWAITED_FOR, Bystanders, Likeness, is_same_face, likeness_of

# FaceLandmarker adds ten points for the irises to the mesh's own.
_POINTS, _WITH_IRISES = 468, 478
_FARTHEST = 3.0


def faces_in(result: Any, height: int, width: int) -> list[Face]:
    """From a FaceLandmarkerResult, its `face_landmarks`, one face of those, an array of either, or None."""
    faces = getattr(result, "face_landmarks", result)
    try:
        if faces is None or len(faces) == 0:
            return []
        faces = [faces] if len(faces) in (_POINTS, _WITH_IRISES) else faces
        points = np.array(
            [[(one.x, one.y) for one in face] if hasattr(face[0], "x") else face for face in faces], float
        )
    except (TypeError, ValueError, LookupError):
        points = np.zeros(0)
    if points.ndim != 3 or points.shape[1] not in (_POINTS, _WITH_IRISES) or points.shape[2] not in (2, 3):
        raise VideoError(
            "landmarks must be FaceLandmarker's result for a frame, or its 478 points of x and y."
        )
    points = points[:, :_POINTS, :2]
    if not np.abs(points).max() < _FARTHEST:
        raise VideoError("landmarks must run from 0 to 1 across the frame, as MediaPipe's do, not in pixels.")
    # MediaPipe measures from pixel corners.
    return [Face(face * (width, height) - 0.5, 1.0) for face in points if np.ptp(face, axis=0).min() > 0.001]


class FacePicker:
    """As the tracker does, it stays on the face that was largest at the start, and shuns those beside it."""

    def __init__(self) -> None:
        self._last: tuple[Square, Likeness] | None = None
        self._bystanders, self._lost_for = Bystanders(), 0
        self.new_face = False

    def pick(self, picture: Pixels, faces: list[Face]) -> Face | None:
        regions, self.new_face = [face.region() for face in faces], False
        best = self._choose(regions)
        if best is None:
            self._lost_for += 1
            return None
        region, likeness = regions[best], likeness_of(picture, faces[best])
        if self._last is not None:
            self.new_face = not is_same_face(self._last[1], likeness, region.overlaps(self._last[0]))
        self._last, self._lost_for = (region, likeness), 0
        self._bystanders = Bystanders([other for other in regions if other is not region])
        return faces[best]

    def _choose(self, regions: list[Square]) -> int | None:
        if self._last is None:
            return max(range(len(regions)), key=lambda index: regions[index].side, default=None)
        last, free = self._last[0], self._bystanders.others_among(regions, self._lost_for)
        if 0 < self._lost_for <= AWAITED_FOR:
            free = [index for index in free if regions[index].overlaps(last)]
        return min(free, key=lambda index: regions[index].distance_to(last), default=None)

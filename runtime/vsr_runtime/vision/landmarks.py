"""Faces from an app's own MediaPipe FaceLandmarker, in place of our tracker."""

from typing import Any

import numpy as np

from vsr_runtime.errors import VideoError
from vsr_runtime.vision.face_mesh import Face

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
    return [
        Face(face * (width, height) - 0.5, np.inf) for face in points if np.ptp(face, axis=0).min() > 0.001
    ]

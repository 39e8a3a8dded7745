"""The mouth crop of a camera's frame, and what the user should change before recording."""

import threading

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.frames import FrameOptions, frame_of
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthCropper
from vsr_runtime.vision.mouth_check import MouthCrop

_DIM, _GLARING = 45, 220
# Under this many pixels between the eyes, the crop has to be enlarged.
_FAR = 45
_NEAR_SHARE = 0.3


class Viewfinder:
    def __init__(self, spec: CropSpec) -> None:
        self._spec, self._lock = spec, threading.Lock()
        self._follower = FaceFollower(FrameOptions(color="bgr"))

    def view_of(self, jpeg: bytes) -> tuple[Pixels | None, str | None]:
        picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
        if picture is None:
            raise VideoError("the frame is not a picture.")
        feed = MouthCropper(self._spec)
        with self._lock:
            (step,) = self._follower.steps([frame_of(picture, None, copy=False)])
            if step.face is None:  # frames come slowly here, and the user moves about to frame the face
                self._follower = FaceFollower(FrameOptions(color="bgr"))
        feed.push(step)
        (view_of,) = feed.rest()
        crop = view_of.mouth.pixels if view_of.mouth else None
        if view_of.problem is not None:
            cause, remedy = view_of.problem.value
            return crop, f"{cause.capitalize()}. {remedy}"
        return crop, _advice(view_of.mouth, max(picture.shape)) if view_of.mouth else None


def _advice(mouth: MouthCrop, side: int) -> str | None:
    if mouth.pixels.mean() < _DIM:
        return "The face is dim. Add light from the front."
    if mouth.pixels.mean() > _GLARING:
        return "The face is too bright. Turn away from direct light."
    if mouth.eye_distance < _FAR:
        return "You are far from the camera. Move closer."
    if mouth.eye_distance > _NEAR_SHARE * side:
        return "You are very close to the camera. Move back a little."
    return None

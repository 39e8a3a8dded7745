"""The mouth crop of a camera's frame, and what the user should change before recording."""

from vsr_runtime.arrays import Pixels
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.frames import FrameOptions, frame_of
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthCropper
from vsr_runtime.vision.mouth_check import MouthCrop

# Even in a dark room, a sensor's noise is brighter.
_BLANK = 2
_DIM, _GLARING = 45, 220
# Under this many pixels between the eyes, the crop has to be enlarged.
_FAR = 45
_NEAR_SHARE = 0.3


class Viewfinder:
    def __init__(self, spec: CropSpec) -> None:
        self._spec = spec
        self._follower = FaceFollower(FrameOptions(color="bgr"))

    def view_of(self, picture: Pixels) -> tuple[Pixels | None, str | None]:
        """The picture is BGR."""
        if picture.max() <= _BLANK:
            return None, "The camera sends a blank picture. Open its cover, or check its cable and switch."
        feed = MouthCropper(self._spec)
        (step,) = self._follower.steps([frame_of(picture, None, copy=False)])
        if step.face is None:  # frames come slowly here, and the user moves about to frame the face
            self._follower = FaceFollower(FrameOptions(color="bgr"))
        feed.push(step)
        (frame,) = feed.rest()
        crop = frame.mouth.pixels if frame.mouth else None
        if frame.problem is not None:
            cause, remedy = frame.problem.value
            return crop, f"{cause.capitalize()}. {remedy}"
        return crop, _advice(frame.mouth, max(picture.shape)) if frame.mouth else None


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

"""Video that is already cropped to the mouth, as the field stores its corpora."""

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import NoFaceError
from vsr_runtime.vision.face_mesh import LEFT_EYE, RIGHT_EYE, Face
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.mouth_check import CROPPED_ADVICE, MouthCrop

_LARGEST_SIDE = 256


def usual_lips(spec: CropSpec) -> Floats:
    """(40, 2): where the lips of an aligned crop lie, for want of a measured contour."""
    turn = np.linspace(np.pi, -np.pi, 20, endpoint=False)
    rings = [
        np.column_stack([across * np.cos(turn), -down * np.sin(turn)])
        for across, down in ((0.22, 0.09), (0.19, 0.013))
    ]
    return np.asarray(np.concatenate(rings) * spec.width + (spec.width / 2, spec.height / 2), np.float32)


def as_mouth(picture: Pixels, spec: CropSpec, blue_first: bool) -> MouthCrop:
    """The picture's width becomes the crop's, about the same middle."""
    if spec.color == "gray":
        picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY if blue_first else cv2.COLOR_RGB2GRAY)
    elif blue_first:
        picture = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
    height = max(round(picture.shape[0] * spec.width / picture.shape[1]), 1)
    scaled = cv2.resize(picture, (spec.width, height), interpolation=cv2.INTER_AREA)
    rows = (np.arange(spec.height) + (height - spec.height) // 2).clip(0, height - 1)
    return MouthCrop(scaled[rows], usual_lips(spec))


def may_be_a_crop(picture: Pixels) -> bool:
    return bool(max(picture.shape[:2]) <= _LARGEST_SIDE)


def refuse_a_crop(picture: Pixels, face: Face) -> None:
    """The mesh can be fitted to a nose and a mouth, and would crop them a second time."""
    if may_be_a_crop(picture) and face.points[np.concatenate([LEFT_EYE, RIGHT_EYE]), 1].mean() < 0:
        raise NoFaceError(f"the picture shows a mouth, and no whole face. {CROPPED_ADVICE}")

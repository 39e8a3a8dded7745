"""What a stream sees, as a message for a client to draw."""

import base64

import cv2

from vsr_runtime.arrays import Pixels
from vsr_runtime.streaming.stream import Preview
from vsr_runtime.vision.frames import Region
from vsr_sdk.recording.footage import Box
from vsr_sdk.recording.studio import Json

# Even in a dark room, a sensor's noise is brighter.
_BLANK = 2
_DIM, _GLARING = 0.18, 0.86
# A mouth of fewer pixels has to be enlarged for the crop.
_NARROW_MOUTH = 36
_NEAR_SHARE = 0.24


def preview_message(seen: Preview, picture: Pixels, time: float) -> Json:
    problem = seen.problem
    if seen.face is None and picture[::8, ::8].max() <= _BLANK:
        problem = "the camera sends a blank picture. Open its cover, or check its cable and switch."
    return {
        "kind": "preview",
        "time": time,
        "face": box_of(seen.face, picture),
        "other_face": box_of(seen.other_face, picture),
        "crop": None if seen.crop is None else _png(seen.crop),
        "speaking": seen.speaking,
        "problem": problem,
        "advice": _advice(seen, max(picture.shape)),
    }


def box_of(region: Region | None, picture: Pixels) -> Box | None:
    if region is None:
        return None
    (x, y, width, height), (rows, columns) = region, picture.shape[:2]
    return x / columns, y / rows, width / columns, height / rows


def _png(crop: Pixels) -> str:
    return base64.b64encode(
        cv2.imencode(".png", crop[..., ::-1] if crop.ndim == 3 else crop)[1].data
    ).decode()


def _advice(seen: Preview, side: int) -> str | None:
    if seen.picture is None or seen.picture.light is None or seen.picture.mouth_width is None:
        return None
    if seen.picture.light < _DIM:
        return "the face is dim. Add light from the front."
    if seen.picture.light > _GLARING:
        return "the face is too bright. Turn away from direct light."
    if seen.picture.mouth_width < _NARROW_MOUTH:
        return "you are far from the camera. Move closer."
    if seen.picture.mouth_width > _NEAR_SHARE * side:
        return "you are very close to the camera. Move back a little."
    return None

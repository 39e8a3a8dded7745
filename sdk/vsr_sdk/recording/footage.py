"""The camera's frames as the page sends them, and the video file that is made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import av
import cv2
import numpy as np
from pydantic import Base64Bytes, Field

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS
from vsr_runtime.vision.video import check_resolution

_MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True)
class CameraFrame:
    time: Annotated[float, Field(ge=0, lt=1e9)]
    jpeg: Base64Bytes

    def picture(self) -> Pixels:
        """BGR."""
        picture = cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR) if self.jpeg else None
        if picture is None:
            raise VideoError("the frame is not a picture. Reload the page.")
        check_resolution(picture.shape[1], picture.shape[0])
        return np.asarray(picture, np.uint8)


def write_video(path: Path, frames: Sequence[CameraFrame]) -> None:
    """H.264, which every browser plays. Frames keep their own times, so any that were lost still show."""
    height, width = frames[0].picture().shape[:2]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "16", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = height + height % 2, width + width % 2
        stream.codec_context.time_base = _MILLISECOND
        timed = {round((frame.time - frames[0].time) / _MILLISECOND): frame for frame in frames}
        for time, frame in timed.items():
            picture = av.VideoFrame.from_ndarray(frame.picture(), format="bgr24")
            picture.pts, picture.time_base = time, _MILLISECOND
            container.mux(stream.encode(picture))
        container.mux(stream.encode())

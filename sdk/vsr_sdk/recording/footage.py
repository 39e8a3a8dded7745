"""The camera's frames as a client sends them, and the video file that is made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS

Box = tuple[float, float, float, float]
"""x, y, width and height, as shares of the picture's width and height."""
MAX_FRAME_PIXELS = 4096 * 2304
_CODECS: dict[bytes, str] = {b"\xff\xd8": "mjpeg", b"\x89P": "png"}
_MILLISECOND = Fraction(1, 1000)
# As a share of the face's size: room for the detector, and too little for a second face.
_MARGIN = 0.35


@dataclass(frozen=True)
class CameraFrame:
    time: float
    encoded: bytes

    def picture(self) -> Pixels:
        """RGB. The decoder checks the size in the header before it spends any memory."""
        if (codec := _CODECS.get(self.encoded[:2])) is None:
            raise VideoError("a frame is its time as a little-endian float64, and then a JPEG or a PNG.")
        decoder = av.CodecContext.create(codec, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.options, decoder.thread_count = {"max_pixels": str(MAX_FRAME_PIXELS)}, 1
        try:
            (decoded,) = decoder.decode(av.Packet(self.encoded))
            return np.asarray(decoded.to_ndarray(format="rgb24"), np.uint8)
        except (av.FFmpegError, ValueError) as error:
            raise VideoError("the frame's picture is damaged, or larger than 4096x2304.") from error


@dataclass(frozen=True)
class Footage:
    frames: Sequence[CameraFrame]
    faces: Sequence[Box]
    """Where the tracked face was."""

    def write(self, path: Path) -> None:
        """H.264 of the tracked face alone, so that whatever reads the file later finds no other face.

        Frames keep their own times, so any that were lost still show.
        """
        first, part = self.frames[0], self._around_the_face()
        height, width = _cut(first.picture(), part).shape[:2]
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", FPS, {"crf": "16", "preset": "ultrafast"})
            stream.codec_context.height, stream.codec_context.width = height, width
            stream.codec_context.time_base = _MILLISECOND
            timed = {round((frame.time - first.time) / _MILLISECOND): frame for frame in self.frames}
            for time, frame in timed.items():
                picture = av.VideoFrame.from_ndarray(_cut(frame.picture(), part), format="rgb24")
                picture.pts, picture.time_base = time, _MILLISECOND
                container.mux(stream.encode(picture))
            container.mux(stream.encode())

    def _around_the_face(self) -> Box:
        corners, sizes = np.hsplit(np.array(self.faces), 2)
        low = (corners - _MARGIN * sizes).min(axis=0).clip(0, 1)
        high = (corners + (1 + _MARGIN) * sizes).max(axis=0).clip(0, 1)
        return low[0], low[1], high[0] - low[0], high[1] - low[1]


def _cut(picture: Pixels, part: Box) -> Pixels:
    """With even sides, which H.264 needs."""
    x, y, width, height = (np.array(part) * (picture.shape[1::-1] * 2)).astype(int) // 2 * 2
    return np.ascontiguousarray(picture[y : y + max(height, 2), x : x + max(width, 2)])

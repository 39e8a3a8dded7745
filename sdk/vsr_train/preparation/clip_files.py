"""Writes a recording's segments as videos of their own, cut to the face's surroundings."""

import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av
import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_VIDEO_SECONDS
from vsr_runtime.vision.video import read_video
from vsr_train.data.transcribe.sound import RATE, between
from vsr_train.preparation.segments import Segment

# As a share of the face's box, on each side. The detector finds a face best with some room around it.
_ROOM = 0.15
# The mouth is then still wider than in any crop.
_LARGEST_SIDE = 720


def encoded_segments(video: Path, segments: Sequence[Segment], sound: Floats | None) -> Iterator[bytes]:
    """The segments are in order and apart, so the recording is decoded once."""
    with closing(_pictures(video)) as pictures:
        at = 0
        for segment in segments:
            own, at = islice(pictures, segment.first - at, segment.end - at), segment.end
            heard = None if sound is None else between(sound, (segment.first / FPS, segment.end / FPS))
            yield encode_video((_around_face(picture, segment) for picture in own), heard)


def _pictures(video: Path) -> Generator[Pixels, None, None]:
    yield from read_video(video, max_seconds=MAX_VIDEO_SECONDS)
    raise VideoError("the file has changed while it was read. Run the command again.")


def _around_face(picture: Pixels, segment: Segment) -> Pixels:
    low, high = np.array(segment.box).reshape(2, 2)
    room = _ROOM * (high - low)
    (left, top), (right, bottom) = (low - room).clip(min=0).astype(int), (high + room).astype(int)
    part = picture[top:bottom, left:right]
    if (shrink := min(part.shape[:2]) / _LARGEST_SIDE) > 1:
        part = cv2.resize(part, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(
        part[: part.shape[0] // 2 * 2, : part.shape[1] // 2 * 2]
    )  # H.264's sides are even


def encode_video(pictures: Iterable[Pixels], sound: Floats | None) -> bytes:
    """An MP4 file. The sound stays, so that a person can check the text."""
    buffer, pictures = io.BytesIO(), iter(pictures)
    first = next(pictures)
    with av.open(buffer, "w", format="mp4") as container:
        video = container.add_stream("libx264", FPS, {"crf": "17", "preset": "veryfast"})
        video.codec_context.height, video.codec_context.width = first.shape[:2]
        if sound is not None and len(sound):
            audio = container.add_stream("aac", RATE, layout="mono")
            samples = av.AudioFrame.from_ndarray(
                np.ascontiguousarray(sound[None], np.float32), "fltp", "mono"
            )
            samples.sample_rate, samples.time_base, samples.pts = RATE, Fraction(1, RATE), 0
            container.mux([*audio.encode(samples), *audio.encode()])
        for picture in chain([first], pictures):
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(video.encode())
    return buffer.getvalue()

"""A video or a program's frames in, three-channel pictures at 25 fps out."""

import os
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import zip_longest
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_SOURCE_FPS, too_long
from vsr_runtime.vision.face_mesh import Face
from vsr_runtime.vision.landmarks import faces_in
from vsr_runtime.vision.timestamps import resample, rising
from vsr_runtime.vision.video import Span, check_resolution, read_video

Color = Literal["rgb", "bgr"]
Region = tuple[int, int, int, int]
_SMALLEST_SIDE = 16
TRACK: Any = ...
"""In place of landmarks, since None is a frame in which the app found no face."""


@dataclass(frozen=True)
class FrameOptions:
    """How to take the frames that `extract_lips` is given."""

    fps: float | None = None
    """For a video file, it overrides the times that the file states."""
    timestamps: Iterable[float] | None = None
    color: Color | None = None
    """None tells the channel order from the colour of the skin."""
    region: Region | None = None
    """x, y, width and height of the part of the picture to look in."""
    span: Span | None = None
    """The seconds of a video file to read."""
    mesh_every: int = 3
    """While the head keeps still, the face mesh runs on one frame in this many."""
    landmarks: Iterable[Any] | None = None
    """The app's own FaceLandmarker result for each frame."""
    cropped: bool = False
    """The frames are already aligned mouth crops."""

    def __post_init__(self) -> None:
        if self.fps is not None and self.timestamps is not None:
            raise VideoError("give fps or timestamps, not both.")
        if self.fps is not None and not (isinstance(self.fps, Real) and 1 <= self.fps <= MAX_SOURCE_FPS):
            raise VideoError(f"fps must be a number from 1 to {MAX_SOURCE_FPS}, not {self.fps!r}.")
        if self.timestamps is not None and not isinstance(self.timestamps, Iterable):
            raise VideoError(f"timestamps must be a list of seconds, not {self.timestamps!r}.")
        if self.cropped and self.landmarks is not None:
            raise VideoError("cropped frames have no face to mark. Drop landmarks.")
        if self.color not in (None, "rgb", "bgr"):
            raise VideoError(f'color must be "rgb" or "bgr", not {self.color!r}.')
        if self.landmarks is not None and not isinstance(self.landmarks, Iterable):
            raise VideoError("landmarks must be a list with FaceLandmarker's result for each frame.")


@dataclass(frozen=True, eq=False)
class Frame:
    picture: Pixels
    faces: list[Face] | None = None
    """The faces that the app found. None leaves that to the tracker."""


def frames_from(source: Any, options: FrameOptions, max_seconds: float) -> Iterator[Frame]:
    """One for each tick. A frame that lasts several ticks is the same `Frame` each time."""
    if not isinstance(source, str | os.PathLike):
        timed = timed_frames(source, options)
        counted = isinstance(source, Sized) and options.timestamps is None
        if counted and len(source) > (max_seconds + 1) * (options.fps or FPS):
            raise too_long(max_seconds)
        return resample(timed, max_seconds)
    if options.timestamps is not None or options.landmarks is not None:
        raise VideoError("a video file carries its own times: drop timestamps and landmarks.")
    return _video_frames(read_video(Path(source), options.span, max_seconds, options.fps), options.region)


def timed_frames(source: Any, options: FrameOptions) -> Iterator[tuple[float, Frame]]:
    if isinstance(source, bytes | bytearray) or not isinstance(source, Iterable):
        raise VideoError(
            f"frames must be a video's path, an array or an iterable, not {type(source).__name__}."
        )
    if isinstance(source, np.ndarray) and (source.ndim < 3 or (source.ndim == 3 and source.shape[2] <= 4)):
        raise VideoError(f"an array of frames has shape (T, H, W, 3) or (T, H, W), not {source.shape}.")
    # Cameras hand out the same buffer again and again, so a stream's frames are copied.
    copy, region = not isinstance(source, np.ndarray | list | tuple), options.region
    if options.landmarks is None:
        frames = (frame_of(image, region, copy) for image in source)
    else:
        pairs = _beside(source, options.landmarks, "landmarks")
        frames = (frame_of(image, region, copy, found) for image, found in pairs)
    if options.timestamps is None:
        return ((index / float(options.fps or FPS), frame) for index, frame in enumerate(frames))
    return rising(((time, one) for one, time in _beside(frames, options.timestamps, "timestamps")), True)


def frame_of(image: Any, region: Region | None, copy: bool, landmarks: Any = TRACK) -> Frame:
    picture = _picture(image, copy)
    if landmarks is TRACK:
        return Frame(within(picture, region))
    if region is not None:
        raise VideoError("landmarks already say where the face is. Drop region.")
    return Frame(picture, faces_in(landmarks, *picture.shape[:2]))


def _video_frames(pictures: Iterator[Pixels], region: Region | None) -> Iterator[Frame]:
    last = None
    for picture in pictures:
        if picture is not last:
            last, frame = picture, Frame(within(picture, region))
        yield frame


def within(picture: Pixels, region: Region | None) -> Pixels:
    if region is None:
        return picture
    try:
        x, y, width, height = (round(float(value)) for value in region)
    except (TypeError, ValueError, OverflowError) as error:
        raise VideoError(f"region must be (x, y, width, height) in pixels, not {region!r}.") from error
    part = picture[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    if min(part.shape[:2]) < _SMALLEST_SIDE:
        raise VideoError(
            f"the region {region} leaves almost nothing of the {picture.shape[1]}x{picture.shape[0]} "
            "picture. Give (x, y, width, height) in pixels."
        )
    return np.ascontiguousarray(part)


def _picture(image: Any, copy: bool) -> Pixels:
    image = image.numpy_view() if hasattr(image, "numpy_view") else image  # MediaPipe's Image
    pixels = (
        np.asarray(image) if hasattr(image, "__array__") or hasattr(image, "__array_interface__") else None
    )
    if pixels is None:
        raise VideoError(f"each frame must be a uint8 array, not {type(image).__name__}.")
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or channels not in (1, 3, 4) or not pixels.size:
        raise VideoError(
            "each frame must be uint8 with shape (H, W, 3), (H, W, 4) or (H, W), "
            f"not {pixels.dtype} {pixels.shape}."
        )
    check_resolution(pixels.shape[1], pixels.shape[0])
    if channels == 1:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return pixels[..., :3].copy() if copy else np.ascontiguousarray(pixels[..., :3])


def _beside(source: Iterable[Any], others: Iterable[Any], name: str) -> Iterator[tuple[Any, Any]]:
    missing = object()
    for image, other in zip_longest(source, others, fillvalue=missing):
        if image is missing or other is missing:
            fewer, more = ("frames", name) if image is missing else (name, "frames")
            raise VideoError(f"there are fewer {fewer} than {more}.")
        yield image, other

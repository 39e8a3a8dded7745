"""The whole way from a video or frames to a `LipClip`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from vsr_runtime.errors import VideoError, VsrError
from vsr_runtime.limits import FPS, MAX_SECONDS
from vsr_runtime.vision.face_follower import FaceFollower, TrackedFrame
from vsr_runtime.vision.frames import FrameOptions, frames_from
from vsr_runtime.vision.gaps import bridge_gaps
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.lip_crop import MouthCropper, MouthFrame


def extract_lips(frames: Any, spec: CropSpec | None = None, options: FrameOptions | None = None) -> LipClip:
    """Tracks and crops one take of up to 60 s: a video's path, or an array or iterable of frames.

    Raises:
        VideoError, NoFaceError, UnreadableMouthError
    """
    spec = spec or CropSpec()
    with naming(frames):
        return bridge_gaps(list(track_mouths(frames, spec, options or FrameOptions())), spec)


def lips_of(frames: Any, spec: CropSpec, options: FrameOptions) -> LipClip:
    """Of anything that `read` takes."""
    if not isinstance(frames, LipClip):
        return extract_lips(frames, spec, options)
    if frames.spec != spec:
        raise VideoError(f"the LipClip is {frames.spec}, and the engine reads {spec}. Crop again.")
    extras = (options.timestamps, options.region, options.landmarks)
    if options.fps not in (None, FPS) or any(option is not None for option in extras):
        raise VideoError(
            "a LipClip is already cropped and at 25 fps: drop fps, timestamps, region and landmarks."
        )
    return frames


@contextmanager
def naming(frames: Any) -> Iterator[None]:
    """Puts a video's path in front of each error."""
    try:
        yield
    except VsrError as error:
        if isinstance(frames, str | os.PathLike):
            raise type(error)(f"{os.fspath(frames)}: {error}") from error
        raise


def track_mouths(
    frames: Any, spec: CropSpec, options: FrameOptions, max_seconds: float = MAX_SECONDS
) -> Iterator[MouthFrame]:
    """One for each 25 fps tick."""
    if isinstance(frames, str | os.PathLike):
        options = replace(options, color="rgb")
    return crop_mouths(FaceFollower(options).follow(frames_from(frames, options, max_seconds)), spec)


def crop_mouths(steps: Iterable[TrackedFrame], spec: CropSpec) -> Iterator[MouthFrame]:
    cropper = MouthCropper(spec)
    for step in steps:
        yield from cropper.push(step)
    yield from cropper.flush()

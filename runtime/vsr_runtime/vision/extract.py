"""The whole way from a video or frames to a `LipClip`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from vsr_runtime.errors import VsrError
from vsr_runtime.limits import MAX_SECONDS
from vsr_runtime.vision.face_follower import FaceFollower, TrackedFrame
from vsr_runtime.vision.frames import FrameOptions, frames_from
from vsr_runtime.vision.gaps import bridge_gaps
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.lip_crop import MouthCropper, MouthFrame


def extract_lips(frames: Any, spec: CropSpec | None = None, options: FrameOptions | None = None) -> LipClip:
    """`frames` is a video's path, or an array or iterable of frames."""
    spec = spec or CropSpec()
    with naming(frames):
        return bridge_gaps(list(track_mouths(frames, spec, options or FrameOptions())), spec)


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
    """One look for each 25 fps tick."""
    if isinstance(frames, str | os.PathLike):
        options = replace(options, color="rgb")
    return crop_mouths(FaceFollower(options).follow(frames_from(frames, options, max_seconds)), spec)


def crop_mouths(steps: Iterable[TrackedFrame], spec: CropSpec) -> Iterator[MouthFrame]:
    feed = MouthCropper(spec)
    for step in steps:
        yield from feed.push(step)
    yield from feed.rest()

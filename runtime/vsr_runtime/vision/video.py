"""Video files in, upright RGB pictures at 25 fps out, one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import IO, Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_PIXELS, MAX_SECONDS, MAX_VIDEO_BYTES, too_long
from vsr_runtime.vision.timestamps import resample, rising

# A playlist is a "video" that names other files and URLs. No protocol is allowed, so none is followed.
_SELF_CONTAINED = {"protocol_whitelist": "none"}
# Before version 19, PyAV raises on metadata that is not UTF-8 unless it is told not to.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_MISSING_SECONDS_TOLERATED = 0.3
# A smaller picture decodes in less time than threads take to hand it over.
_PIXELS_FOR_ONE_THREAD = 640 * 480
# Streams without an index land after the point sought, and show nothing until their next key frame.
_SEEK_MARGIN_SECONDS = 10
Span = tuple[float, float]
Timed = Iterator[tuple[float, av.VideoFrame]]


def read_video(
    path: Path, span: Span | None = None, max_seconds: float = MAX_SECONDS, fps: float | None = None
) -> Iterator[Pixels]:
    """A frame that lasts several ticks is the same array each time. `fps` overrides the file's own times."""
    with open_media(path) as container:
        stream = video_stream(container)
        seconds = stream.frames / fps if fps else (stream.duration or 0) * (stream.time_base or 0)
        if span is None and seconds > max_seconds + 1:
            raise too_long(max_seconds)
        aspect = float(stream.sample_aspect_ratio or 1)
        timed = _timed_frames(container, stream)
        if fps:
            timed = ((first_moment(stream) + index / fps, frame) for index, (_, frame) in enumerate(timed))
        elif span and span[0] > _SEEK_MARGIN_SECONDS and stream.start_time is not None:
            container.seek(int((first_moment(stream) + span[0] - _SEEK_MARGIN_SECONDS) * av.time_base))
        if span:
            timed = _between(rising(timed), *(first_moment(stream) + moment for moment in span))
        shown, converter = None, VideoReformatter()
        for frame in resample(timed, max_seconds):
            if frame is not shown:
                shown, picture = frame, _upright_rgb(frame, aspect, converter)
            yield picture


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Errors leave out the file's name."""
    try:
        _check_file(path)
        with path.open("rb") as file, _open(file) as container:
            yield container
    except av.FFmpegError as error:
        raise VideoError(f"the video is damaged ({error.strerror}). Save or record it again.") from error
    except OSError as error:
        raise VideoError(f"cannot open the file ({error.strerror}). Check the path.") from error


def first_moment(stream: av.VideoStream) -> float:
    """The container's time of the first picture, from which spans count."""
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _between(timed: Timed, start: float, end: float) -> Timed:
    timed = dropwhile(lambda one: one[0] < start - 0.5 / FPS, timed)
    return takewhile(lambda one: one[0] < end - 0.5 / FPS, timed)


def _check_file(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise VideoError("this is not a file. Name one video file.")
    if size == 0:
        raise VideoError("the file is empty. Save or record it again.")
    if size > MAX_VIDEO_BYTES:
        raise VideoError(f"the file is over the limit of {MAX_VIDEO_BYTES >> 30} GB. Trim it.")


def _open(file: IO[bytes]) -> InputContainer:
    try:
        return cast(InputContainer, av.open(file, "r", container_options=_SELF_CONTAINED, **_ANY_METADATA))
    except (av.FFmpegError, OSError) as error:
        file.seek(4)
        if file.read(4) == b"ftyp":
            raise VideoError(
                "the video is cut short: its index is missing. Copy or record it again."
            ) from error
        raise VideoError("the file is not a video. Use MP4, MOV, WebM, MKV or the like.") from error


def video_stream(container: InputContainer) -> av.VideoStream:
    stream = cast(av.VideoStream | None, container.streams.best("video"))  # the one that a player shows
    if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
        contents = "only audio" if container.streams.audio else "no pictures"
        raise VideoError(f"the file has no video stream, {contents}. Lip reading needs the picture.")
    if not stream.codec_context:
        raise VideoError("the video's codec is unknown. Save it as H.264.")
    codec = stream.codec_context
    check_resolution(codec.width, codec.height)
    codec.thread_type = "AUTO" if codec.width * codec.height > _PIXELS_FOR_ONE_THREAD else "NONE"
    return stream


def check_resolution(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(f"{width}x{height} is over the limit of 8192x4320 pixels. Scale the video down.")


def _timed_frames(container: InputContainer, stream: av.VideoStream) -> Timed:
    step = 1 / float(stream.guessed_rate or FPS)
    time, reached = -step, 0.0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            for frame in cast(list[av.VideoFrame], packet.decode()):
                # Raw streams carry no timestamps.
                time = time + step if frame.time is None else frame.time
                yield time, frame
    promised = (container.duration or 0) / av.time_base
    if reached and reached < promised - _MISSING_SECONDS_TOLERATED:
        raise VideoError(
            f"the video is cut short at {reached:.1f} s of {promised:.1f} s. Copy or record it again."
        )


def _upright_rgb(frame: av.VideoFrame, aspect: float, converter: VideoReformatter) -> Pixels:
    # Stretch the squeezed side, so that no detail is thrown away.
    width, height = round(frame.width * max(aspect, 1)), round(frame.height / min(aspect, 1))
    check_resolution(width, height)
    # The decoder and the tracker keep the other cores busy.
    picture = converter.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
    return np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))

"""A camera's frames with their times. When the reader falls behind, the oldest are dropped."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import cv2
import numpy as np

from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_VIDEO_SECONDS
from vsr_runtime.vision.extract import naming
from vsr_runtime.vision.video import read_video

Timed = tuple[np.ndarray, float]
_MOST_WAITING = 45
_PATIENCE_SECONDS = 15


def frames_of(camera: str) -> Iterator[Timed]:
    """`camera` is a number, a device such as /dev/video2, or a video file to play at its own pace."""
    if camera.isdecimal() or Path(camera).is_char_device():
        return _buffered(_filmed(int(camera) if camera.isdecimal() else camera))
    return _played(Path(camera))


def _filmed(device: int | str) -> Iterator[Timed]:
    capture = cv2.VideoCapture(device)
    try:
        if not capture.isOpened():
            raise VideoError(
                f"camera {device} cannot be opened. Check that it is plugged in, that no other program has "
                "it, and that this terminal may use it. Or choose another with --camera."
            )
        capture.set(cv2.CAP_PROP_FPS, 30)
        start, last = time.perf_counter(), -1.0
        while (frame := capture.read()[1]) is not None:
            last = max(time.perf_counter() - start, last + 1e-3)
            yield frame, last
        raise VideoError(f"camera {device} stopped giving frames. Check its cable.")
    finally:
        capture.release()


def _played(video: Path) -> Iterator[Timed]:
    start = time.perf_counter()
    with naming(video):
        for tick, frame in enumerate(read_video(video, max_seconds=MAX_VIDEO_SECONDS)):
            time.sleep(max(start + tick / FPS - time.perf_counter(), 0))
            yield frame, tick / FPS


def _buffered(frames: Iterator[Timed]) -> Iterator[Timed]:
    """A thread of its own takes each frame as it comes, so that its time is true."""
    waiting: Queue[Timed | Exception] = Queue()
    done = threading.Event()

    def take() -> None:
        try:
            while not done.is_set():
                waiting.put(next(frames))
                if waiting.qsize() > _MOST_WAITING:
                    with suppress(Empty):
                        waiting.get_nowait()
        except Exception as error:  # it is raised again in the reader's thread
            waiting.put(error)

    thread = threading.Thread(target=take, daemon=True)
    thread.start()
    try:
        while not isinstance(item := waiting.get(timeout=_PATIENCE_SECONDS), Exception):
            yield item
        raise item
    except Empty:
        raise VideoError("the camera has stopped giving frames. Check its cable.") from None
    finally:
        done.set()
        thread.join(1)

"""A camera's frames with their times. When the reader falls behind, the oldest are dropped."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_VIDEO_SECONDS
from vsr_runtime.vision.extract import naming
from vsr_runtime.vision.video import read_video

Timed = tuple[np.ndarray, float]
_MOST_WAITING = 45
_PATIENCE_SECONDS = 15
_WAKING_SECONDS = 120
_RETRY_SECONDS = 0.05


def frames_of(camera: str, fps: float | None = None) -> Iterator[Timed]:
    """`camera` is a number, a device such as /dev/video2, or a video file to play at its own pace or `fps`.

    Call it on the main thread: only from there does macOS ask for permission to use the camera.
    """
    if not (camera.isdecimal() or Path(camera).is_char_device()):
        return _played(Path(camera), fps)
    capture = cv2.VideoCapture(int(camera) if camera.isdecimal() else camera)
    if not capture.isOpened():
        raise VideoError(
            f"camera {camera} cannot be opened. Check that it is plugged in, that no other program has "
            "it, and that this terminal may use it. Or choose another with --camera."
        )
    capture.set(cv2.CAP_PROP_FPS, fps or 30)
    return _filmed(capture, camera)


def _played(video: Path, fps: float | None) -> Iterator[Timed]:
    start = time.perf_counter()
    with naming(video):
        for tick, frame in enumerate(read_video(video, max_seconds=MAX_VIDEO_SECONDS, fps=fps)):
            time.sleep(max(start + tick / FPS - time.perf_counter(), 0))
            yield frame, tick / FPS


def _filmed(capture: cv2.VideoCapture, camera: str) -> Iterator[Timed]:
    """A thread of its own takes each frame as it comes, so that its time is true."""
    waiting: deque[Timed] = deque(maxlen=_MOST_WAITING)
    done, start = threading.Event(), time.perf_counter()

    def take() -> None:
        try:
            while not done.is_set():
                if (frame := capture.read()[1]) is None:  # as while a camera wakes
                    done.wait(_RETRY_SECONDS)
                else:
                    with arrival:
                        waiting.append((frame, time.perf_counter() - start))
                        arrival.notify()
        finally:
            capture.release()

    arrival, thread = threading.Condition(), threading.Thread(target=take, daemon=True)
    thread.start()
    try:
        patience, problem = _WAKING_SECONDS, "gives no frames"
        while True:
            with arrival:
                if not arrival.wait_for(lambda: waiting, patience):
                    raise VideoError(f"camera {camera} {problem}. Check its cable.")
                timed = waiting.popleft()
            yield timed
            patience, problem = _PATIENCE_SECONDS, "has stopped giving frames"
    finally:
        done.set()
        thread.join(1)

import threading
from itertools import islice

import cv2
import numpy as np
import pytest

from vsr_sdk import VideoError
from vsr_sdk.cli import camera

FRAME = np.zeros((8, 8, 3), np.uint8)


class Webcam:
    """Plays `cv2.VideoCapture`. None is a read that fails."""

    def __init__(self, reads):
        self.reads, self.opened_by, self.released = iter(reads), None, threading.Event()

    def __call__(self, _device):
        self.opened_by = threading.current_thread()
        return self

    def isOpened(self):
        return True

    def set(self, *_):
        pass

    def read(self):
        frame = next(self.reads, None)
        return frame is not None, frame

    def release(self):
        self.released.set()


def test_a_camera_is_opened_on_the_callers_thread_and_given_time_to_wake(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", webcam := Webcam([None, None, None, FRAME]))
    monkeypatch.setattr(camera, "_PATIENCE_SECONDS", 0)
    frames = camera.frames_of("0")
    assert webcam.opened_by is threading.current_thread()
    assert next(frames)[0] is FRAME
    with pytest.raises(VideoError, match="camera 0 has stopped giving frames"):
        next(frames)
    assert webcam.released.wait(60)


def test_a_camera_that_never_wakes_is_named(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam([]))
    monkeypatch.setattr(camera, "_WAKING_SECONDS", 0)
    with pytest.raises(VideoError, match="camera 2 gives no frames"):
        list(islice(camera.frames_of("2"), 1))

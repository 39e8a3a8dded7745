"""Reads a camera, frame by frame."""

import math
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from vsr_runtime.decoding.transcript import Update
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.stream_state import StreamState
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.frames import TRACK, Clock, Frame, FrameOptions, frame_of
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthCropper, MouthFrame
from vsr_runtime.vision.mouth_check import Problem
from vsr_runtime.vision.resample import Resampler

_STALL_SECONDS = 1.0


class Stream:
    """One camera's. Each call does its work at once, and gives what has happened since the last."""

    def __init__(self, state: StreamState, spec: CropSpec, options: FrameOptions, push_to_talk: bool) -> None:
        self._state, self._spec, self._options, self._push_to_talk = state, spec, options, push_to_talk
        self._follower, self._feed, self._clock = FaceFollower(options), MouthCropper(spec), Clock()
        self._resampler: Resampler[Frame] | None = None
        self._group: list[Frame] = []
        self._origin, self._last_time, self._ticks = 0.0, 0.0, 0
        self._lock = threading.Lock()

    def push(self, frame: Any, timestamp: float, landmarks: Any = TRACK) -> list[Update]:
        """`timestamp` is in seconds on any clock, which the updates' times then share."""
        picture = frame_of(frame, self._options.region, True, landmarks)
        with self._lock:
            return self._push(self._clock.check(timestamp), picture)

    def press(self) -> None:
        """Starts an utterance, which lasts until `release`."""
        if not self._push_to_talk:
            raise VideoError("this stream finds speech by itself. Start it with push_to_talk=True.")
        with self._lock:
            self._state.press(self._feed.waiting + len(self._group))

    def release(self) -> list[Update]:
        with self._lock:
            return self._track() + self._state.release(self._last_time, self._feed.rest())

    def close(self) -> list[Update]:
        """Reads what is still open. Frames may follow, as a new recording."""
        with self._lock:
            self._clock = Clock()
            return self._drain() + self._state.release(self._last_time) + self._state.stop()

    def over(self, timed_frames: Iterable[tuple[float, Frame]]) -> Iterator[Update]:
        for time, picture in timed_frames:
            yield from self._push(time, picture)
        yield from self.close()

    def _push(self, time: float, picture: Frame) -> list[Update]:
        updates = []
        if self._resampler is not None and time - self._last_time >= _STALL_SECONDS:
            updates = self._drain() + self._state.report(Problem.NO_FRAMES, self._last_time, time)
        self._last_time = time
        if self._resampler is None:
            self._resampler, self._origin, self._ticks = Resampler(time, picture, math.inf), time, 0
            return updates
        for tick in self._resampler.push(time, picture):
            self._group.append(tick)
            if len(self._group) == self._options.mesh_every:
                updates += self._track()
        if self._state.awaits(self._feed.waiting + len(self._group)):
            updates += self._track()
        return updates + self._state.advance(self._feed.waiting, self._feed.rest)

    def _track(self) -> list[Update]:
        group, self._group = self._group, []
        mouth_frames = (
            [mouth_frame for step in self._follower.steps(group) for mouth_frame in self._feed.push(step)]
            if group
            else []
        )
        return self._hear(mouth_frames)

    def _drain(self) -> list[Update]:
        self._group += self._resampler.finish() if self._resampler else []
        updates = self._track() + self._hear(self._feed.rest())
        self._resampler, self._feed = None, MouthCropper(self._spec)
        return updates

    def _hear(self, mouth_frames: Iterable[MouthFrame]) -> list[Update]:
        updates = []
        for mouth_frame in mouth_frames:
            updates += self._state.push(self._origin + self._ticks / FPS, mouth_frame)
            self._ticks += 1
        return updates

"""Reads a camera, frame by frame."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.errors import VideoError
from vsr_runtime.streaming.pipeline import Pipeline
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.frames import TRACK, Frame, FrameOptions, frame_of
from vsr_runtime.vision.lip_crop import MouthCropper, MouthFrame
from vsr_runtime.vision.timestamps import Resampler, Timeline, UnitCheck

_STALL_SECONDS = 1.0


class Stream:
    """One camera's, from `Recognizer.start_stream`.

    Each call does its work at once, and gives what has happened since the last.
    """

    def __init__(self, new_pipeline: Callable[[], Pipeline], options: FrameOptions) -> None:
        self._new_pipeline, self._options, self._lock = new_pipeline, options, threading.Lock()
        self._follower = FaceFollower(options)
        self._hold: list[Update] | None = None
        self._before_hold: list[Update] = []
        self._start_recording()

    def push(self, frame: Any, timestamp: float, landmarks: Any = TRACK) -> list[Update]:
        """Takes a frame, and perhaps the app's own landmarks.

        `timestamp` is in seconds on any clock. Raises `VideoError`.
        """
        picture = frame_of(frame, self._options.region, True, landmarks)
        with self._lock:
            timed = self._timeline.push(self._unit.seconds(timestamp), picture)
            return [update for time, one in timed for update in self._push(time, one)]

    def press(self) -> None:
        """Starts an utterance, which lasts until `release`."""
        if not self._pipeline.options.push_to_talk:
            raise VideoError("this stream finds speech by itself. Start it with push_to_talk=True.")
        with self._lock:
            if self._hold is None:
                self._before_hold, self._hold = self._catch_up(), []
                self._pipeline.press()

    def release(self) -> list[Update]:
        """Every final of the hold, and at least one."""
        with self._lock:
            return self._release()

    def close(self) -> list[Update]:
        """Reads what is still open. Frames may follow, as a new recording."""
        with self._lock:
            self._group += self._resampler.finish() if self._resampler else []
            updates = self._passed_on(self._catch_up()) + self._release() + self._pipeline.finish()
            self._start_recording()
            return updates

    def over(self, timed_frames: Iterable[tuple[float, Frame]]) -> Iterator[Update]:
        """Internal: for frames whose times have been checked."""
        for time, picture in timed_frames:
            yield from self._push(time, picture)
        yield from self.close()

    def _start_recording(self) -> None:
        self._pipeline, self._last_time = self._new_pipeline(), 0.0
        self._timeline, self._unit = Timeline[Frame](), UnitCheck()
        self._cropper = MouthCropper(self._pipeline.options.spec)
        self._resampler: Resampler[Frame] | None = None
        self._group: list[Frame] = []
        self._hold, self._before_hold = None, []

    def _push(self, time: float, picture: Frame) -> list[Update]:
        updates, pipeline = [], self._pipeline
        if self._resampler is None:
            self._resampler, pipeline.origin = Resampler(time, picture, math.inf), time
        elif time - self._last_time >= _STALL_SECONDS:
            self._group += self._resampler.finish()
            updates = self._catch_up() + pipeline.stall(self._last_time, time)
            self._resampler = Resampler(time, picture, math.inf)
        else:
            for tick in self._resampler.push(time, picture):
                self._group.append(tick)
                if len(self._group) == self._options.mesh_every:
                    updates += self._track() + self._skip_to_the_pause()
        self._last_time = time
        return self._passed_on(updates)

    def _track(self) -> list[Update]:
        group, self._group = self._group, []
        steps = self._follower.steps(group) if group else []
        return self._hear(frame for step in steps for frame in self._cropper.push(step))

    def _skip_to_the_pause(self) -> list[Update]:
        """Crops wait for the frames that steady them. A final does not wait for crops of lips at rest."""
        cropper = self._cropper
        if not (self._pipeline.awaits(cropper.waiting) and self._pipeline.rests_in(rest := cropper.rest())):
            return []
        cropper.skip_rest()
        return self._hear(rest)

    def _catch_up(self) -> list[Update]:
        updates = self._track() + self._hear(self._cropper.rest())
        self._cropper.skip_rest()
        return updates

    def _hear(self, mouth_frames: Iterable[MouthFrame]) -> list[Update]:
        return [update for frame in mouth_frames for update in self._pipeline.push(frame)]

    def _passed_on(self, updates: list[Update]) -> list[Update]:
        updates, self._before_hold = self._before_hold + updates, []
        if self._hold is None:
            return updates
        self._hold += updates
        return [update for update in updates if not update.final]

    def _release(self) -> list[Update]:
        if self._hold is None:
            return []
        events = self._passed_on(self._catch_up())
        held, self._hold = self._hold + self._pipeline.release(), None
        hidden = self._pipeline.is_hidden or any(update.message for update in held)
        nothing = Transcript(
            reason="interrupted" if hidden else "still", calibrated=self._pipeline.reader.calibrated
        )
        now = round(self._last_time, 3)
        finals = [update for update in held if update.final]
        heard = [one for one in finals if one.alternatives or one.text]
        return events + (heard or finals[-1:] or [Update("final", now, now, nothing)])

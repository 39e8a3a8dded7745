"""Cuts one take out of the camera's frames. All times are the frames' own."""

import math
from collections import deque
from typing import Literal

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.errors import UnreadableMouthError, VideoError
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.endpointer import LEAD_FRAMES, Endpointer, Endpointing, Span
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.frames import Frame, FrameOptions, frame_of
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthCropper, MouthFrame
from vsr_runtime.vision.movement import MovementDetector
from vsr_runtime.vision.timestamps import Resampler
from vsr_sdk.recording.footage import CameraFrame

Phase = Literal["settling", "waiting", "recording"]
TALK_SECONDS = 30
# People who read from a screen hesitate more than people who give a command.
_ENDPOINTING = Endpointing(open_pause=0.9)
_OPTIONS = FrameOptions(color="bgr")
_SETTLING_FRAMES, _MARGIN_FRAMES, _LONGEST_UNSEEN_FRAMES = 6, 4, FPS // 2
# The crops trail the camera, so speech from just before a press shows only after it.
_FRAMES_AFTER_A_STOP = FPS // 2
_STALL_SECONDS = 1.0


class SpeechCapture:
    """A take ends only where the lips rest, so a press cannot cut a word in half.

    `push` raises if the take is spoiled. The capture is then spent.
    """

    def __init__(self, spec: CropSpec, least_seconds: float, hands_free: bool) -> None:
        self._least_frames, self._hands_free = least_seconds * FPS, hands_free
        self._follower, self._cropper = FaceFollower(_OPTIONS), MouthCropper(spec)
        self._movement, self._endpointer = MovementDetector(), Endpointer(_ENDPOINTING, held=not hands_free)
        self._resampler: Resampler[Frame] | None = None
        self._group: list[Frame] = []
        self._frames: deque[CameraFrame] = deque()
        self._origin, self._stopped_at = 0.0, math.inf
        self._rested = self._unseen = self._moved = 0

    @property
    def phase(self) -> Phase:
        if not self._hands_free or self._endpointer.so_far:
            return "recording"
        return "waiting" if self._rested >= _SETTLING_FRAMES else "settling"

    @property
    def seconds_left(self) -> int | None:
        return None

    def stop(self) -> None:
        self._stopped_at, self._endpointer.held = self._endpointer.frames, False
        self._endpointer.tell(Completion.COMPLETE)

    def push(self, frame: CameraFrame) -> list[CameraFrame] | None:
        """The take, once it has ended."""
        if self._frames and not 0 <= frame.time - self._frames[-1].time < _STALL_SECONDS:
            raise VideoError("the camera's picture stalled. Close other programs if it happens again.")
        self._frames.append(frame)
        for mouth in self._mouths(frame):
            if span := self._hear(mouth):
                start, end = self._time(span.start - _MARGIN_FRAMES), self._time(span.end + _MARGIN_FRAMES)
                return [one for one in self._frames if start <= one.time <= end]
        oldest = self._time(self._endpointer.keep_from - LEAD_FRAMES)
        while len(self._frames) > 1 and self._frames[0].time < oldest:
            self._frames.popleft()
        return None

    def _time(self, tick: int) -> float:
        return self._origin + tick / FPS

    def _mouths(self, frame: CameraFrame) -> list[MouthFrame]:
        picture, mouths = frame_of(frame.picture(), None, copy=False), []
        if self._resampler is None:
            self._resampler, self._origin = Resampler(frame.time, picture, math.inf), frame.time
        for tick in self._resampler.push(frame.time, picture):
            self._group.append(tick)
            if len(self._group) == _OPTIONS.mesh_every:
                steps, self._group = self._follower.steps(self._group), []
                mouths += [mouth for step in steps for mouth in self._cropper.push(step)]
        return mouths

    def _hear(self, frame: MouthFrame) -> Span | None:
        endpointer, moving = self._endpointer, self._moves(frame)
        if self.phase == "settling":  # speech that is under way has lost its start
            self._rested, moving = self._rested + 1 if moving is False else 0, False
        self._moved += bool(moving)
        if endpointer.push(moving):
            endpointer.tell(self._completion())
        if endpointer.is_full:
            raise VideoError(
                f"a take lasts up to {_ENDPOINTING.longest:g} s. Say it once, and rest your lips."
            )
        if not endpointer.so_far and endpointer.frames > self._stopped_at + _FRAMES_AFTER_A_STOP:
            raise UnreadableMouthError("the lips did not move. Say it before you press again.")
        return endpointer.take()

    def _moves(self, frame: MouthFrame) -> bool | None:
        if frame.problem is None and frame.mouth is not None:
            self._unseen = 0
            return self._movement.moves(frame.mouth.pixels)
        self._unseen += 1
        if frame.problem and self._unseen > _LONGEST_UNSEEN_FRAMES:
            if self.phase == "recording":
                raise UnreadableMouthError("{}. {}".format(*frame.problem.value))
            self._rested, self._movement = 0, MovementDetector()
            self._endpointer.finish()
        return None

    def _completion(self) -> Completion:
        if self._stopped_at < math.inf:
            return Completion.COMPLETE
        return Completion.UNFINISHED if self._moved < self._least_frames else Completion.OPEN


class TalkCapture:
    """Half a minute, pauses and all."""

    phase: Phase = "recording"

    def __init__(self) -> None:
        self._frames: list[CameraFrame] = []
        self.seconds_left = TALK_SECONDS

    def stop(self) -> None:
        self.seconds_left = 0

    def push(self, frame: CameraFrame) -> list[CameraFrame] | None:
        if not self._frames or frame.time > self._frames[-1].time:
            self._frames.append(frame)
        left = math.ceil(TALK_SECONDS - (frame.time - self._frames[0].time))
        self.seconds_left = min(self.seconds_left, left)
        return self._frames if self.seconds_left <= 0 else None

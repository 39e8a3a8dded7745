"""Picks one take from a stream's segments, and keeps the camera's frames of it. Times are the frames' own."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal

from vsr_runtime.errors import UnreadableMouthError, VideoError
from vsr_runtime.streaming.endpointer import Endpointing
from vsr_runtime.streaming.segmenter import Segment
from vsr_runtime.streaming.stream import Preview, Stream
from vsr_runtime.vision.lip_clip import LipClip
from vsr_sdk.recording.footage import Box, CameraFrame, Footage

Phase = Literal["settling", "waiting", "recording"]
TALK_SECONDS = 30
_MAX_FOOTAGE_BYTES = 256 << 20
# Longer than any pause inside a phrase, since the second half would be saved under the next line.
_HANDS_FREE = Endpointing(open_pause=2.0)
_UNTIL_STOPPED, _STOPPED = Endpointing(open_pause=10), Endpointing(open_pause=Endpointing.pause)
# The crops trail the camera, so speech shows only this long after it has begun.
_LAG_SECONDS = 0.7
_KEPT_BEFORE_SPEECH_SECONDS = 3.0
_MARGIN_SECONDS = 0.16


@dataclass(frozen=True)
class RecordedTake:
    footage: Footage
    lips: LipClip | None
    """None for talk."""


class _FrameBuffer:
    def __init__(self) -> None:
        self._frames, self._bytes = deque[tuple[CameraFrame, Box | None]](), 0
        self.now = -math.inf

    def add(self, frame: CameraFrame, face: Box | None) -> None:
        if frame.time < self.now - _LAG_SECONDS:
            raise VideoError("the camera's clock went back. Say it again.")
        if frame.time > self.now:
            self._frames.append((frame, face))
            self.now, self._bytes = frame.time, self._bytes + len(frame.encoded)
        if self._bytes > _MAX_FOOTAGE_BYTES:
            raise VideoError(f"a take's frames are over {_MAX_FOOTAGE_BYTES >> 20} MB. Send smaller ones.")

    def drop_before(self, time: float) -> None:
        while self._frames[0][0].time < time:
            self._bytes -= len(self._frames.popleft()[0].encoded)

    def between(self, start: float, end: float) -> Footage:
        kept = [(frame, face) for frame, face in self._frames if start <= frame.time <= end]
        if not (faces := [face for _, face in kept if face]):
            raise UnreadableMouthError("no face was in view. Face the camera, and try again.")
        return Footage([frame for frame, _ in kept], faces)


class SpeechRecorder:
    """A take ends only where the lips rest, so a press cannot cut a word in half.

    Call `push` after the stream has had the frame. It raises if the take is spoiled.
    """

    seconds_left: int | None = None

    def __init__(self, stream: Stream, hands_free: bool) -> None:
        self._stream, self._hands_free, self._buffer = stream, hands_free, _FrameBuffer()
        self._visible_since = self._stopped_at = math.inf
        self.phase: Phase = "settling" if hands_free else "recording"
        stream.record(_HANDS_FREE if hands_free else _UNTIL_STOPPED)

    def stop(self) -> None:
        if self._buffer.now == -math.inf:
            raise _no_movement()
        self._stopped_at = min(self._stopped_at, self._buffer.now)
        self._stream.record(_STOPPED)

    def finish(self) -> RecordedTake:
        """Call it after the stream has been closed."""
        if (segments := self._stream.segments()) and self.phase != "settling":
            return self._take_of(segments[0])
        raise UnreadableMouthError("no whole utterance was seen. Rest your lips, and then say it.")

    def push(self, frame: CameraFrame, seen: Preview, face: Box | None) -> RecordedTake | None:
        self._buffer.add(frame, face)
        now = self._buffer.now
        # Speech that was under way before the lips had settled has lost its start.
        if (segments := self._stream.segments()) and self.phase != "settling":
            return self._take_of(segments[0])
        if seen.problem and self.phase == "recording":
            raise UnreadableMouthError(seen.problem)
        if not seen.speaking and now > self._stopped_at + _LAG_SECONDS:
            raise _no_movement()
        if self._hands_free:
            self._visible_since = math.inf if seen.problem or not face else min(self._visible_since, now)
            self.phase = self._next_phase(seen.speaking, now - self._visible_since)
        if not seen.speaking or self.phase == "settling":
            self._buffer.drop_before(now - _KEPT_BEFORE_SPEECH_SECONDS)
        return None

    def _next_phase(self, speaking: bool, visible_for: float) -> Phase:
        if speaking:
            return "settling" if self.phase == "settling" else "recording"
        return "waiting" if visible_for >= _LAG_SECONDS else "settling"

    def _take_of(self, segment: Segment) -> RecordedTake:
        if gap := segment.gap_before or segment.gap_after:
            raise UnreadableMouthError(gap.message())
        if segment.is_full:
            raise VideoError(
                f"a take lasts up to {_HANDS_FREE.longest:g} s. Say it once, and rest your lips."
            )
        footage = self._buffer.between(segment.start - _MARGIN_SECONDS, segment.end + _MARGIN_SECONDS)
        return RecordedTake(footage, segment.clip)


class TalkRecorder:
    """Half a minute, pauses and all."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._buffer, self._start = stream, _FrameBuffer(), math.inf
        self.phase: Phase = "recording"
        self.seconds_left = TALK_SECONDS
        stream.record()

    def stop(self) -> None:
        self.seconds_left = 0

    def push(self, frame: CameraFrame, seen: Preview, face: Box | None) -> RecordedTake | None:
        self._buffer.add(frame, face)
        self._stream.segments()
        if seen.problem:
            raise UnreadableMouthError(seen.problem)
        self._start = min(self._start, frame.time)
        self.seconds_left = min(self.seconds_left, math.ceil(TALK_SECONDS - (frame.time - self._start)))
        return None if self.seconds_left > 0 else self.finish()

    def finish(self) -> RecordedTake:
        return RecordedTake(self._buffer.between(self._start, math.inf), None)


def _no_movement() -> UnreadableMouthError:
    return UnreadableMouthError("the lips did not move. Say it before you press again.")

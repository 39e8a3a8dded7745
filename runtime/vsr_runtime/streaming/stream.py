"""Reads a camera, frame by frame."""

import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.errors import VideoError
from vsr_runtime.streaming.endpointer import Endpointing
from vsr_runtime.streaming.pipeline import Pipeline
from vsr_runtime.streaming.segmenter import Segment, Segmenter, SegmenterOptions, SegmentSink
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.face_mesh import LIPS
from vsr_runtime.vision.frames import TRACK, Frame, FrameOptions, Region, frame_of
from vsr_runtime.vision.lip_crop import MouthCropper, MouthFrame
from vsr_runtime.vision.quality import PictureQuality, quality_of
from vsr_runtime.vision.timestamps import Resampler, Timeline


class Reader(Protocol):
    """A `Recognizer`."""

    def pipeline(self, partials: bool, push_to_talk: bool) -> Pipeline: ...


@dataclass(frozen=True, eq=False)
class Preview:
    """What a stream sees now. Places are in pixels of the frame, or of its `region`."""

    face: Region | None = None
    """The x, y, width and height of the face that is read."""
    lips: Floats | None = None
    """(40, 2): their outer, then their inner contour."""
    crop: Pixels | None = None
    """What the network is given, about a quarter of a second ago."""
    picture: PictureQuality | None = None
    problem: str | None = None
    """Why nothing can be read: the cause and the remedy, in words for the user."""
    other_face: Region | None = None
    """The largest face that is not read."""
    speaking: bool = False
    """Whether an utterance is open."""


class Stream:
    """One camera's, from `Recognizer.start_stream`.

    Each call does its work at once, and gives what has happened since the last.
    """

    def __init__(self, sink: SegmentSink | None = None, options: FrameOptions | None = None) -> None:
        self._options, self._lock = options or FrameOptions(), threading.RLock()
        self._follower = FaceFollower(self._options)
        self._updates, self._hold = list[Update](), list[Update]()
        self._start_recording(sink or SegmentSink(SegmenterOptions(push_to_talk=True)))

    def push(self, frame: Any, timestamp: float, landmarks: Any = TRACK) -> list[Update]:
        """Takes a frame, and perhaps the app's own landmarks.

        `timestamp` is in seconds on any clock. Raises `VideoError`.
        """
        picture = frame_of(frame, self._options.region, True, landmarks)
        with self._lock:
            for time, one in self._timeline.push(timestamp, picture):
                self._push(time, one)
            return self._drain()

    def press(self) -> None:
        """Starts an utterance, which lasts until `release`."""
        with self._lock:
            if not self._sink.options.push_to_talk:
                raise VideoError("this stream finds speech by itself. Start it with push_to_talk=True.")
            if not self._segmenter.pressed:
                self._catch_up()
                self._segmenter.pressed, self._hold = True, []

    def release(self) -> list[Update]:
        """Every final of the hold, and at least one."""
        with self._lock:
            self._release()
            return self._drain()

    def close(self) -> list[Update]:
        """Reads what is still open. Frames may follow, as a new recording."""
        with self._lock:
            self._group += self._resampler.finish() if self._resampler else []
            self._finish()
            self._start_recording(self._sink)
            return self._drain()

    def switch(self, reader: Reader, *, partials: bool = True, push_to_talk: bool = False) -> list[Update]:
        """Goes on with another `Recognizer` or other options, and stays on the same face.

        The new reader reads the whole of an utterance that is under way, unless `push_to_talk` changes.
        """
        return self._switch(reader.pipeline(partials, push_to_talk))

    def record(self, endpointing: Endpointing | None = None, *, push_to_talk: bool = False) -> list[Update]:
        """Internal: goes on with no reader. A rest of `open_pause` ends each of the `segments`."""
        options = self._sink.options
        options = SegmenterOptions(options.spec, endpointing or Endpointing(), options.framing, push_to_talk)
        return self._switch(SegmentSink(options))

    def segments(self) -> list[Segment]:
        """Internal: those that have ended since the last call, while there is no reader."""
        with self._lock:
            found, self._sink.segments = self._sink.segments, []
            return found

    def preview(self) -> Preview:
        """What the stream sees now, to show beside the camera's picture."""
        with self._lock:
            step, segmenter = self._follower.latest, self._segmenter
            mouths = [frame.mouth for frame in self._cropper.recent if frame.mouth]
            seen = Preview(
                problem=segmenter.gap.message() if segmenter.gap else None, speaking=segmenter.in_speech
            )
            if step is None or step.face is None:
                return seen
            return replace(
                seen,
                face=step.face.box(),
                lips=step.face.points[LIPS],
                crop=mouths[-1].pixels if mouths else None,
                picture=quality_of(mouths) if mouths else None,
                other_face=self._follower.other_face(),
            )

    def over(self, timed_frames: Iterable[tuple[float, Frame]]) -> Iterator[Update]:
        """Internal: for frames whose times have been checked."""
        for time, picture in timed_frames:
            self._push(time, picture)
            yield from self._drain()
        yield from self.close()

    @property
    def _sink(self) -> SegmentSink:
        return self._segmenter.sink

    def _start_recording(self, sink: SegmentSink) -> None:
        self._segmenter, self._cropper = (
            Segmenter(sink, is_live=True),
            MouthCropper(sink.options.spec),
        )
        self._timeline, self._last_time = Timeline[Frame](checks_unit=True), 0.0
        self._resampler: Resampler[Frame] | None = None
        self._group: list[Frame] = []

    def _switch(self, new: SegmentSink) -> list[Update]:
        with self._lock:
            old = self._sink
            modes = {(type(one), one.options.spec, one.options.push_to_talk) for one in (old, new)}
            if len(modes) > 1:
                self._finish()
            if new.options.spec != old.options.spec:
                self._cropper = MouthCropper(new.options.spec)
            new.segments, new.owes_a_final = old.segments, old.owes_a_final
            self._segmenter.switch(new)
            return self._drain()

    def _push(self, time: float, picture: Frame) -> None:
        if self._resampler is None:
            self._resampler, self._segmenter.origin = Resampler(time, picture, math.inf), time
            self._last_time, self._skipped = time, 0.0
        # A second of a stall is enough to make it a gap. The rest is skipped, however long it was.
        skipped = max(time - self._last_time - 1, 0)
        self._last_time, self._skipped = time, self._skipped + skipped
        for tick in self._resampler.push(time - self._skipped, picture):
            self._group.append(tick)
            if len(self._group) == self._options.mesh_every:
                self._track()
                self._skip_to_the_pause()
        if skipped:
            self._catch_up()
            self._segmenter.origin += skipped
        self._note(self._sink.partial())

    def _track(self) -> None:
        group, self._group = self._group, []
        for step in self._follower.steps(group) if group else []:
            self._hear(self._cropper.push(step))

    def _skip_to_the_pause(self) -> None:
        """Crops wait for the frames that steady them. A final does not wait for crops of lips at rest."""
        if self._segmenter.awaits(self._cropper.waiting) and self._segmenter.rests_in(self._cropper.peek()):
            self._hear(self._cropper.flush())

    def _catch_up(self) -> None:
        self._track()
        self._hear(self._cropper.flush())

    def _finish(self) -> None:
        self._catch_up()
        self._release()
        self._note(self._segmenter.finish())

    def _hear(self, mouth_frames: Iterable[MouthFrame]) -> None:
        for frame in mouth_frames:
            self._note(self._segmenter.push(frame))

    def _note(self, updates: list[Update]) -> None:
        """The finals of a hold wait for its release."""
        pressed = self._segmenter.pressed
        self._hold += [update for update in updates if pressed and (update.final or update.message)]
        self._updates += [update for update in updates if not (pressed and update.final)]

    def _drain(self) -> list[Update]:
        updates, self._updates = self._updates, []
        return updates

    def _release(self) -> None:
        segmenter, sink, now = self._segmenter, self._sink, round(self._last_time, 3)
        if not segmenter.pressed:
            return
        self._catch_up()
        self._note(segmenter.finish())
        segmenter.pressed = False
        if isinstance(sink, Pipeline):
            hidden = segmenter.is_hidden or any(update.message for update in self._hold)
            nothing = Transcript(
                reason="interrupted" if hidden else "still", calibrated=sink.reader.calibrated
            )
            finals = [update for update in self._hold if update.final]
            heard = [one for one in finals if one.alternatives or one.text]
            self._updates += heard or finals[-1:] or [Update("final", now, now, nothing)]

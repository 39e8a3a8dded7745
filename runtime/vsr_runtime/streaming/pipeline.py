"""The one way from mouth crops to updates: gaps, movement, the endpointer, and one reading of each span."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vsr_runtime.decoding.transcript import Kind, Update
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.endpointer import Endpointer, Endpointing, Span
from vsr_runtime.streaming.span_reader import SpanReader, SpanReading
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.frames import Region
from vsr_runtime.vision.gaps import CLEARANCE_FRAMES, BridgedFrame, Gap, GapBridge, clip_of
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import Problem
from vsr_runtime.vision.movement import MovementDetector

_KINDS: dict[Problem, Kind] = {
    Problem.NO_FACE: "face lost",
    Problem.NO_WHOLE_FACE: "face lost",
    Problem.NO_LIGHT: "face lost",
    Problem.NEW_FACE: "face changed",
    Problem.NO_FRAMES: "frames missing",
}
_FRAMES_BETWEEN_PARTIALS = 9
_SILENT_FRAMES_BEFORE_A_HINT = 10 * FPS


@dataclass(frozen=True)
class PipelineOptions:
    spec: CropSpec
    endpointing: Endpointing = field(default_factory=Endpointing)
    partials: bool = False
    sparse_partials: bool = False
    """For a slow network: a partial only each time that the utterance has grown by half."""
    push_to_talk: bool = False


class Pipeline:
    """Tick n is at `origin` plus n / 25 s. It holds one span's frames at most."""

    def __init__(self, reader: SpanReader, options: PipelineOptions, origin: float = 0.0) -> None:
        self.reader, self.options, self.origin = reader, options, origin
        self._bridge, self._pressed = GapBridge(), False
        self._gap: Gap | None = None
        self._gap_before: Gap | None = None
        self.has_moved = self._needs_no_hint = False
        self._beside: Region | None = None
        self.cut_off_by: Gap | None = None
        """The first gap that speech ran into or out of."""
        self.gaps: dict[Problem, Gap] = {}
        """The longest of each kind."""
        self._restart()

    @property
    def tick(self) -> int:
        return self._bridge.tick

    def push(self, frame: MouthFrame) -> list[Update]:
        items = self._bridge.push(frame)
        updates = [
            update
            for item in items
            for update in (self._break(item) if isinstance(item, Gap) else self.hear(item))
        ]
        self._note_gap()
        self._beside = self._beside or frame.beside
        return updates + (self.other_face() if self.tick >= _SILENT_FRAMES_BEFORE_A_HINT else [])

    def other_face(self) -> list[Update]:
        """Once, where the chosen face has said nothing and another is in view."""
        if (
            self._beside is None
            or self._needs_no_hint
            or self._endpointer.so_far
            or self.options.push_to_talk
        ):
            return []
        self._needs_no_hint = True
        message = (
            "the largest face does not speak, and there is a second face. "
            f"To read that one, give --region {','.join(map(str, self._beside))} "
            f"(region={self._beside} in Python)."
        )
        return [self._event("other face", 0, message)]

    def hear(self, frame: BridgedFrame) -> list[Update]:
        updates = []
        if self._gap is not None:
            updates.append(self._event("mouth visible", frame.tick))
            self._gap_before, self._gap = None if self._gap.is_warm_up else self._gap, None
        moving = self._movement.moves(frame.mouth.pixels)
        if self.options.push_to_talk and not self._pressed:
            return updates
        self._frames.append((frame, moving))
        endpointer = self._endpointer
        if asked := endpointer.push(None if frame.made_up else moving):
            endpointer.tell(self._read(asked).completion)
        if ended := endpointer.take():
            updates += self._finals(self._read(ended))
        elif endpointer.is_full and (span := endpointer.so_far):
            reading, frames = self.reader.read_unbroken(self._speech(span))
            updates += self._finals(reading)
            endpointer.cut(span.start + frames)
        elif self.options.partials and (span := endpointer.so_far):
            updates += self._partial(span, moving)
        del self._frames[: len(self._frames) - (endpointer.frames - endpointer.keep_from)]
        return updates

    def awaits(self, frames: int) -> bool:
        """Whether this many more frames of rest could end an utterance."""
        return 0 < self._endpointer.rest_needed <= frames and not self._bridge.unseen

    def rests_in(self, frames: Sequence[MouthFrame]) -> bool:
        movement = self._movement.copy()
        return not any(
            f.mouth is None or f.problem or f.after or movement.moves(f.mouth.pixels) for f in frames
        )

    def press(self) -> None:
        self._pressed = True

    def release(self) -> list[Update]:
        self._pressed = False
        return self.finish()

    def stall(self, start: float, end: float) -> list[Update]:
        """No frame came between these times. The next tick is at `end`."""
        updates = [
            one for gap in self._bridge.interrupt(Problem.NO_FRAMES, self.tick) for one in self._break(gap)
        ]
        self.origin = end - self.tick / FPS
        return [
            one if one.final else replace(one, start=round(start, 3), end=round(end, 3)) for one in updates
        ]

    def finish(self, gap: Gap | None = None) -> list[Update]:
        """Reads what is open. `gap` says that the mouth has gone out of sight."""
        if gap is None and self._bridge.unseen > 2:
            gap = Gap(self._bridge.problem, self.tick - self._bridge.unseen, self.tick)
        span = self._endpointer.finish()
        finals = self._finals(self._read(span), gap) if span else []
        self._restart()
        return finals

    @property
    def is_hidden(self) -> bool:
        return self._gap is not None or self.tick == self._bridge.unseen

    def _restart(self) -> None:
        self._endpointer = Endpointer(self.options.endpointing, held=self.options.push_to_talk)
        self._movement, self._frames = MovementDetector(), list[tuple[BridgedFrame, bool]]()
        self._latest: tuple[Span, SpanReading] | None = None
        self._gap_before = None
        self._partial_at, self._announced = 0, False

    def _break(self, gap: Gap) -> list[Update]:
        updates, earlier, self._gap = self.finish(gap), self._gap, gap
        kind = _KINDS.get(gap.problem, "mouth hidden")
        if earlier is None or kind != _KINDS.get(earlier.problem, "mouth hidden"):
            updates.append(self._event(kind, gap.start, gap.message()))
        return updates

    def _note_gap(self) -> None:
        if (gap := self._gap) is not None:
            longest = self.gaps.get(gap.problem, gap)
            self.gaps[gap.problem] = max(longest, gap, key=lambda one: one.end - one.start)

    def _speech(self, span: Span) -> Speech:
        first = self._endpointer.frames - len(self._frames)
        frames, moving = zip(*self._frames[span.start - first : span.end - first], strict=True)
        return Speech.of(clip_of(frames, self.options.spec, self.origin), moving)

    def _read(self, span: Span) -> SpanReading:
        if self._latest is None or self._latest[0] != span:
            self._latest = span, self.reader.read(self._speech(span))
        return self._latest[1]

    def _finals(self, reading: SpanReading, gap_after: Gap | None = None) -> list[Update]:
        self.has_moved = True
        self._needs_no_hint |= reading.has_speech
        finals, announced, self._announced = list(reading.finals), self._announced, False
        if not (reading.has_speech or announced or self.options.push_to_talk):
            return []
        # Half a command can look like a whole other one.
        for index, gap in ((0, self._gap_before), (-1, gap_after)):
            if gap is not None and reading.has_speech and self._is_close(reading, gap):
                self.cut_off_by = self.cut_off_by or gap
                finals[index] = self.reader.interrupted(finals[index])
        return finals

    def _is_close(self, reading: SpanReading, gap: Gap) -> bool:
        start, end = ((time - self.origin) * FPS for time in reading.moved)
        return gap.end + CLEARANCE_FRAMES > start and gap.start - CLEARANCE_FRAMES < end

    def _partial(self, span: Span, moving: bool) -> list[Update]:
        since = max(self._partial_at, span.start)
        wait = max(_FRAMES_BETWEEN_PARTIALS, (since - span.start) // 2 * self.options.sparse_partials)
        if not moving or span.end - since < wait:
            return []
        self._partial_at = span.end
        partial = self.reader.so_far(self._speech(span))
        self._announced |= partial is not None
        return [] if partial is None else [partial]

    def _event(self, kind: Kind, since: int, message: str = "") -> Update:
        start, end = (round(self.origin + tick / FPS, 3) for tick in (since, max(self.tick - 1, since)))
        return Update(kind=kind, start=start, end=end, message=message)

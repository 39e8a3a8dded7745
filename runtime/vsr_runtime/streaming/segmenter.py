"""The one way from mouth crops to spans of speech: gaps, movement and the endpointer. It has no network."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.decoding.transcript import Kind, Update
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.endpointer import Endpointer, Endpointing, Span
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.frames import Region
from vsr_runtime.vision.gaps import BridgedFrame, Gap, GapBridge, clip_of
from vsr_runtime.vision.lip_clip import CropSpec, Framing, LipClip
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import Problem
from vsr_runtime.vision.movement import MovementDetector
from vsr_runtime.vision.quality import HARMLESS_FRAMES, quality_of

_KINDS: dict[Problem, Kind] = {
    Problem.NO_FACE: "face lost",
    Problem.NO_WHOLE_FACE: "face lost",
    Problem.NO_LIGHT: "face lost",
    Problem.NEW_FACE: "face changed",
    Problem.NO_FRAMES: "frames missing",
}
_SILENT_FRAMES_BEFORE_A_HINT = 10 * FPS


@dataclass(frozen=True)
class SegmenterOptions:
    spec: CropSpec = field(default_factory=CropSpec)
    endpointing: Endpointing = field(default_factory=Endpointing)
    framing: Framing = field(default_factory=Framing)
    push_to_talk: bool = False


@dataclass(eq=False)
class Segment:
    """One span of speech, with a little rest at each end."""

    frames: Sequence[BridgedFrame]
    moving: Sequence[bool]
    options: SegmenterOptions
    origin: float
    """The time of tick zero."""
    gap_before: Gap | None = None
    gap_after: Gap | None = None
    """Set only where the lips moved so close to the gap that it may hide some of the speech."""
    is_full: bool = False
    """It was cut for its length, and the speech goes on."""

    @property
    def start(self) -> float:
        return self.origin + self.frames[0].tick / FPS

    @property
    def end(self) -> float:
        return self.start + len(self.frames) / FPS

    @cached_property
    def clip(self) -> LipClip:
        return clip_of(self.frames, self.options.spec, self.origin)

    @cached_property
    def speech(self) -> Speech:
        picture = quality_of([frame.mouth for frame in self._moved])
        return Speech.of(self.clip, self.moving, self.options.framing, picture)

    def if_touching(self, gap: Gap | None) -> Gap | None:
        return gap if gap and gap.touches(self._moved[0].tick, self._moved[-1].tick + 1) else None

    @property
    def _moved(self) -> Sequence[BridgedFrame]:
        """From the first movement to the last."""
        moves = [at for at, moves in enumerate(self.moving) if moves]
        return self.frames[moves[0] : moves[-1] + 1] if moves else self.frames


class SegmentSink:
    """What a segmenter asks and tells. This one reads nothing, and only collects the segments."""

    def __init__(self, options: SegmenterOptions) -> None:
        self.options, self.segments = options, list[Segment]()
        self.heard_speech = self.owes_a_final = False
        self.growing: Segment | None = None
        """The open segment, if it has grown in this push."""

    def completion(self, segment: Segment) -> Completion:
        """At a rest. The answer sets how long the rest must last to end the segment."""
        return Completion.OPEN

    def is_over(self, segment: Segment) -> bool:
        """After a lull: whether the speech has ended, though the lips move."""
        return False

    def partial(self) -> list[Update]:
        """At the end of each push: what `growing` says so far."""
        return []

    def ended(self, segment: Segment) -> tuple[list[Update], int]:
        """Also says how many frames it used. The rest of a full segment starts the next one."""
        self.segments.append(segment)
        self.heard_speech = True
        return [], len(segment.frames)


class Segmenter:
    """Tick n is at `origin` plus n / 25 s. It holds one span's frames at most."""

    def __init__(self, sink: SegmentSink, origin: float = 0.0, is_live: bool = False) -> None:
        """Where someone waits for the result, as `is_live` says, the sink is asked at lulls too."""
        self.sink, self.origin, self._is_live, self._bridge = sink, origin, is_live, GapBridge()
        self.pressed = self._hinted = False
        self._beside: Region | None = None
        self.gap: Gap | None = None
        """The one that lasts now."""
        self.gaps: dict[Problem, Gap] = {}
        """The longest of each kind."""
        self._asked: tuple[Span, Segment] | None
        self._gap_before: Gap | None
        self._restart()

    @property
    def tick(self) -> int:
        return self._bridge.tick

    @property
    def is_hidden(self) -> bool:
        return self.gap is not None or self.tick == self._bridge.unseen

    @property
    def in_speech(self) -> bool:
        return self._endpointer.so_far is not None

    def switch(self, sink: SegmentSink) -> None:
        """The new sink is given the whole of any speech that is under way."""
        self.sink, self._asked, options = sink, None, sink.options
        self._endpointer.configure(options.endpointing, options.push_to_talk, options.framing)

    def push(self, frame: MouthFrame) -> list[Update]:
        updates = []
        for item in self._bridge.push(frame):
            updates += self._break(item) if isinstance(item, Gap) else self.hear(item)
        if gap := self.gap:
            self.gaps[gap.problem] = max(self.gaps.get(gap.problem, gap), gap, key=lambda one: one.length)
        self._beside = self._beside or frame.beside
        return updates + (self.other_face() if self.tick >= _SILENT_FRAMES_BEFORE_A_HINT else [])

    def hear(self, frame: BridgedFrame) -> list[Update]:
        updates, endpointer = [], self._endpointer
        if self.gap is not None:
            updates.append(self._event("mouth visible", frame.tick))
            self._gap_before, self.gap = None if self.gap.is_warm_up else self.gap, None
        moving = self._movement.moves(frame.mouth.pixels)
        if endpointer.held and not self.pressed:
            return updates
        self._frames.append((frame, moving))
        if asked := endpointer.push(None if frame.made_up else moving):
            self._asked = asked, self._segment(asked)
            endpointer.tell(self.sink.completion(self._asked[1]))
        if ended := endpointer.take():
            updates += self.sink.ended(self._segment(ended))[0]
        elif endpointer.is_full and (span := endpointer.so_far):
            finals, used = self.sink.ended(replace(self._segment(span), is_full=True))
            updates += finals
            endpointer.cut(span.start + used)
        elif moving and (span := endpointer.so_far):
            segment = self._segment(span)
            if self._is_live and (lull := endpointer.lull()) and self.sink.is_over(segment):
                updates += self.sink.ended(segment)[0]
                endpointer.cut(lull)
            else:
                self.sink.growing = segment
        del self._frames[: len(self._frames) - (endpointer.frames - endpointer.keep_from)]
        return updates

    def finish(self, gap: Gap | None = None) -> list[Update]:
        """Ends what is open. `gap` says that the mouth has gone out of sight."""
        if gap is None and self._bridge.unseen > HARMLESS_FRAMES:
            gap = Gap(self._bridge.problem, self.tick - self._bridge.unseen, self.tick)
        finals = []
        if span := self._endpointer.finish():
            segment = self._segment(span)
            segment.gap_after = segment.if_touching(gap)
            finals = self.sink.ended(segment)[0]
        self._restart()
        return finals

    def awaits(self, frames: int) -> bool:
        """Whether this many more frames of rest could end an utterance."""
        return 0 < self._endpointer.rest_needed <= frames and not self._bridge.unseen

    def rests_in(self, frames: Sequence[MouthFrame]) -> bool:
        movement = self._movement.copy()
        return not any(
            f.mouth is None or f.problem or f.after or movement.moves(f.mouth.pixels) for f in frames
        )

    def other_face(self) -> list[Update]:
        """Once, where the chosen face has said nothing and another is in view."""
        self._hinted |= self.sink.heard_speech
        if self._beside is None or self._hinted or self.in_speech or self._endpointer.held:
            return []
        self._hinted = True
        message = (
            "the largest face does not speak, and there is a second face. "
            f"To read that one, give --region {','.join(map(str, self._beside))} "
            f"(region={self._beside} in Python)."
        )
        return [self._event("other face", 0, message)]

    def _restart(self) -> None:
        options = self.sink.options
        self._endpointer = Endpointer(options.endpointing, options.push_to_talk, options.framing)
        self._movement, self._frames = MovementDetector(), list[tuple[BridgedFrame, bool]]()
        self._asked = self._gap_before = None

    def _break(self, gap: Gap) -> list[Update]:
        updates, earlier, self.gap = self.finish(gap), self.gap, gap
        kind = _KINDS.get(gap.problem, "mouth hidden")
        if earlier is None or kind != _KINDS.get(earlier.problem, "mouth hidden"):
            updates.append(self._event(kind, gap.start, gap.message()))
        return updates

    def _segment(self, span: Span) -> Segment:
        """A span that was asked about stays the same object, so that the sink reads it only once."""
        if self._asked and span.start == self._asked[0].start and span.end <= self._asked[0].end:
            return self._asked[1]
        first = self._endpointer.frames - len(self._frames)
        frames, moving = zip(*self._frames[span.start - first : span.end - first], strict=True)
        segment = Segment(frames, moving, self.sink.options, self.origin)
        segment.gap_before = segment.if_touching(self._gap_before)
        return segment

    def _event(self, kind: Kind, since: int, message: str = "") -> Update:
        start, end = (round(self.origin + tick / FPS, 3) for tick in (since, max(self.tick - 1, since)))
        return Update(kind=kind, start=start, end=end, message=message)

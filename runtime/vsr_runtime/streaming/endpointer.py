"""Decides where utterances start and end. It holds no network and no picture, and counts in frames."""

import math
from dataclasses import dataclass
from numbers import Real

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_SECONDS
from vsr_runtime.vision.lip_clip import Framing
from vsr_runtime.vision.movement import FEWEST_MOVING_FRAMES


@dataclass(frozen=True)
class Endpointing:
    """How long the lips must rest to end an utterance, in seconds."""

    pause: float = 0.28
    """After a whole sentence that nothing may follow."""
    open_pause: float = 0.72
    """After speech that may or may not go on: free text, or a phrase that starts a longer one."""
    unfinished_pause: float = 1.5
    """In the middle of a sentence."""
    longest: float = 16.0
    """Speech without a rest is read after this long."""

    def __post_init__(self) -> None:
        for name, seconds in vars(self).items():
            least, most = (1, MAX_SECONDS - 1) if name == "longest" else (1 / FPS, 10)
            if not (isinstance(seconds, Real) and least <= float(seconds) <= most):
                raise VideoError(f"{name} must be from {least:g} to {most} seconds, not {seconds!r}.")


@dataclass(frozen=True)
class Span:
    start: int
    end: int


class Endpointer:
    """Movement opens a span. At a rest it asks for the span to be read, and is told how the speech stands.

    For each frame, call `push`. If it returns a span, call `tell`. Then `take` gives the span if it has
    ended.
    """

    def __init__(self, options: Endpointing, held: bool = False, framing: Framing | None = None) -> None:
        self.frames = self._floor = self._moved = self._moved_until = self._rest = 0
        self._start: int | None = None
        self._lulls: list[int] = []
        self.configure(options, held, framing or Framing())

    def configure(self, options: Endpointing, held: bool, framing: Framing) -> None:
        """While `held`, no rest ends the span. An open span will be asked about again."""
        pause = round(options.pause * FPS)
        self._waits = {
            Completion.NO_SPEECH: pause,
            Completion.COMPLETE: pause,
            Completion.OPEN: math.ceil(options.open_pause * FPS),
            Completion.UNFINISHED: math.ceil(options.unfinished_pause * FPS),
        }
        self._pause, self._longest, self.held = pause, round(options.longest * FPS), held
        self._lead, self._tail = framing.lead, min(pause, framing.tail)
        self._asked: Span | None = None
        self._wait = math.inf

    @property
    def keep_from(self) -> int:
        """No earlier frame will be part of a span."""
        return max(self.frames - self._lead, self._floor) if self._start is None else self._start

    @property
    def so_far(self) -> Span | None:
        """The open span, once it is more than a twitch."""
        if self._start is None or self._moved < FEWEST_MOVING_FRAMES:
            return None
        return self._asked or Span(self._start, min(self._moved_until + self._tail, self.frames))

    @property
    def is_full(self) -> bool:
        return self._start is not None and self.frames - self._start >= self._longest

    @property
    def rest_needed(self) -> float:
        """After this many more frames of rest, something is due."""
        if self._start is None or self.held:
            return math.inf
        return (self._wait if self._asked else self._pause) - self._rest

    def push(self, moving: bool | None) -> Span | None:
        """None is a frame that was not seen, which is neither movement nor rest."""
        if moving:
            if self._asked or self.held:
                self._lulls.clear()
            elif self._rest >= self._pause // 3 > 0 and self.so_far:
                self._lulls.append(self._moved_until)
            self._start = self.keep_from
            self._moved, self._moved_until = self._moved + 1, self.frames + 1
            self._rest, self._asked = 0, None
        self._rest += moving is False
        self.frames += 1
        if self._start is None or self._asked or self._rest < self._pause:
            return None
        if self.so_far is None:
            self._close(self._floor)
        elif not self.held:
            self._asked, self._wait = self.so_far, math.inf
        return self._asked

    def lull(self) -> int | None:
        """Once, a pause later: where a rest of a third of a pause began.

        Lips close after a sentence and open before the next, so they rest for less time than speech does.
        """
        is_due = self._lulls and self.frames - self._lulls[0] > self._pause
        return self._lulls.pop(0) if is_due else None

    def tell(self, completion: Completion) -> None:
        self._wait = self._waits[completion]
        if completion is Completion.NO_SPEECH and self._asked:
            # Lips often part before a sentence, which then needs the rest that follows as its lead.
            self._asked = Span(self._asked.start, self._moved_until)

    def take(self) -> Span | None:
        return (
            self.finish() if self.rest_needed <= 0 or (self.is_full and self._rest >= self._pause) else None
        )

    def finish(self) -> Span | None:
        """Ends the open span now."""
        span = self.so_far
        self._close(span.end if span else self._floor)
        return span

    def cut(self, frame: int) -> None:
        """The speech has been read up to this frame, and the lips move on."""
        self._moved *= self.is_full  # what followed a lull was no speech
        self._start, self._floor, self._asked, self._lulls = frame, frame, None, []
        if frame >= self._moved_until:
            self._close(frame)

    def _close(self, floor: int) -> None:
        self._start, self._asked, self._lulls, self._floor, self._moved = None, None, [], floor, 0

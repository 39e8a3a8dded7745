"""Looks in, updates out: bridges short gaps, reports long ones, and hands the rest to the splitter."""

from collections import Counter, deque
from collections.abc import Callable, Sequence

from vsr_runtime.arrays import Pixels
from vsr_runtime.decoding.transcript import Kind, Transcript, Update
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.clip_reader import ClipReader
from vsr_runtime.streaming.endpointer import Endpointer, Pace
from vsr_runtime.vision.gaps import LONGEST_BRIDGE_FRAMES, MOST_BRIDGED_IN_A_SECOND
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import Problem

_KINDS: dict[Problem, Kind] = {
    Problem.NO_FACE: "face lost",
    Problem.NO_LIGHT: "face lost",
    Problem.NO_FRAMES: "frames missing",
}
_GOOD_FRAMES_TO_RESUME = 5
_FRAMES_BEFORE_A_PRESS = _SHORT_GAP = 2


class StreamState:
    def __init__(self, reader: ClipReader, spec: CropSpec, pace: Pace, push_to_talk: bool = False) -> None:
        self._reader, self._spec, self._pace, self._push_to_talk = reader, spec, pace, push_to_talk
        self._endpointer: Endpointer | None = None
        self._recent: deque[Problem | None] = deque(maxlen=FPS)
        self._waiting: list[Pixels] = []
        self._last: Pixels | None = None
        self._unseen = 0
        self._reported: Problem | None = None
        self._pressed = self._was_hidden = False
        self._held_back: list[Update] = []

    def push(self, time: float, mouth_frame: MouthFrame) -> list[Update]:
        self._recent.append(mouth_frame.problem)
        if mouth_frame.mouth is None or mouth_frame.problem is not None:
            return self._miss(time)
        crop, updates = mouth_frame.mouth.pixels, []
        if self._endpointer is None:
            self._waiting.append(crop)
            self._unseen = 0
            if self._reported and len(self._waiting) < _GOOD_FRAMES_TO_RESUME:
                return []
            since = time - (len(self._waiting) - 1) / FPS
            self._endpointer = Endpointer(
                self._reader, self._spec, self._pace, since, self._reported is not None
            )
            self._endpointer.held = self._pressed
            updates = [_event("mouth visible", since, time)] if self._reported else []
            crops, self._waiting, self._reported = self._waiting, [], None
            self._recent.clear()
        else:
            assert self._last is not None
            crops = [self._last] * (self._unseen // 2) + [crop] * (self._unseen - self._unseen // 2 + 1)
        for one in crops:
            self._endpointer.push(one)
        self._last, self._unseen = crop, 0
        return updates

    def awaits(self, ahead: int) -> bool:
        return self._endpointer is not None and self._endpointer.awaits(ahead)

    def advance(self, ahead: int = 0, preview: Callable[[], Sequence[MouthFrame]] = tuple) -> list[Update]:
        if self._endpointer is None or self._unseen > _SHORT_GAP:
            return []
        if self._push_to_talk and not self._pressed:
            self._endpointer.rest()
            return []
        return self._passed_on(
            self._endpointer.advance(ahead + self._unseen, lambda: self._bridged(preview()))
        )

    def press(self, ahead: int) -> None:
        """`ahead` looks are yet to come of frames from before now."""
        if self._endpointer is not None and not self._pressed:
            self._endpointer.rest(_FRAMES_BEFORE_A_PRESS - ahead - self._unseen)
            self._endpointer.held = True
        self._pressed = True

    def release(self, time: float, preview: Sequence[MouthFrame] = ()) -> list[Update]:
        """Every final of the hold, and at least one."""
        if not self._pressed:
            return []
        finals, hidden = self._held_back, self._endpointer is None or self._was_hidden
        if self._endpointer is not None:
            finals += self._endpointer.finish(self._bridged(preview), hidden=self._unseen > _SHORT_GAP)
            self._endpointer.held = False
        self._pressed, self._was_hidden, self._held_back = False, False, []
        nothing = self._reader.rejected(Transcript(), "interrupted" if hidden else "still")
        spoken = [final for final in finals if final.text or final.alternatives]
        return spoken or [Update(**nothing.values(), start=round(time, 3), end=round(time, 3))]

    def stop(self, hidden: bool = False) -> list[Update]:
        """Ends the open utterance. The next look starts afresh."""
        endpointer, self._endpointer, self._waiting = self._endpointer, None, []
        self._was_hidden |= hidden and self._pressed
        if endpointer is None or (self._push_to_talk and not self._pressed):
            return []
        return self._passed_on(endpointer.finish(hidden=hidden or self._unseen > _SHORT_GAP))

    def report(self, problem: Problem, start: float, end: float) -> list[Update]:
        updates = self.stop(hidden=True)
        if self._reported is None or _kind_of(problem) != _kind_of(self._reported):
            updates.append(_event(_kind_of(problem), start, end, "{}. {}".format(*problem.value)))
        self._reported = problem
        return updates

    def _miss(self, time: float) -> list[Update]:
        self._unseen, self._waiting = self._unseen + 1, []
        problems = [problem for problem in self._recent if problem is not None]
        if self._unseen <= LONGEST_BRIDGE_FRAMES and len(problems) <= MOST_BRIDGED_IN_A_SECOND:
            return []
        since = time - (self._unseen - 1) / FPS if self._reported is None else time
        return self.report(Counter(problems).most_common(1)[0][0], since, time)

    def _passed_on(self, updates: list[Update]) -> list[Update]:
        if not self._pressed:
            return updates
        self._held_back += [update for update in updates if update.final]
        return [update for update in updates if not update.final]

    def _bridged(self, mouth_frames: Sequence[MouthFrame]) -> list[Pixels]:
        """Up to the last good one: a gap that is still open must not pass for a pause."""
        assert self._last is not None
        crops, good = [self._last] * (self._unseen + 1), 1
        for mouth_frame in mouth_frames:
            if mouth_frame.mouth is None or mouth_frame.problem:
                crops.append(crops[-1])
            else:
                crops.append(mouth_frame.mouth.pixels)
                good = len(crops)
        return crops[1:good]


def _kind_of(problem: Problem) -> Kind:
    return _KINDS.get(problem, "mouth hidden")


def _event(kind: Kind, start: float, end: float, message: str = "") -> Update:
    return Update(kind=kind, start=round(start, 3), end=round(end, 3), message=message)

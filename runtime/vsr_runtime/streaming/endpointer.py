"""Cuts an endless run of mouth crops into utterances, and reads each as it ends.

Movement wakes the network, and the network says where the speech is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.decoding.pauses import LONG_PAUSE, MARGIN, SHORT_PAUSE, Run, around, runs_of, speech_in
from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.clip_reader import ClipReader, final_of
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.stillness import MOVEMENT_FRAMES, is_moving

# All in frames. The window is the longest clip that Auto-AVSR was trained on.
WINDOW = 16 * FPS
_KEPT_WHILE_IDLE = MOVEMENT_FRAMES + 12
_IDLE_STEP = 3
_FEWEST_SPEECH_FRAMES = 3
_EDGE = 3
# A last word that fits worse than this was supplied by the grammar, and may be yet to come.
_SEEN_WORD = -2.5


@dataclass(frozen=True)
class Pace:
    partials: bool = True
    skips_passes: bool = False
    """While the lips keep moving, run the network only each time that the utterance has grown by half."""


class Endpointer:
    """Crop i is at `origin` plus i ticks. It holds a window of them at most."""

    def __init__(
        self, reader: ClipReader, spec: CropSpec, pace: Pace, origin: float, after_gap: bool
    ) -> None:
        self._reader, self._spec, self._pace, self._origin = reader, spec, pace, origin
        self._crops: list[Pixels] = []
        self._first = self._count = 0
        self._due = self._looked_at = 0
        self._awake = self._announced = False
        self._hidden_before = after_gap
        self.held = False
        """While it is true, no pause ends the utterance."""

    def push(self, crop: Pixels) -> None:
        if self._count >= self._first:
            self._crops.append(crop)
        self._count += 1

    def awaits(self, ahead: int) -> bool:
        """Whether this many more crops could end an utterance."""
        return self._awake and self._count + ahead >= self._due

    def advance(self, ahead: int = 0, preview: Callable[[], Sequence[Pixels]] = tuple) -> list[Update]:
        """`preview` gives the `ahead` crops that are yet to be pushed, so that no final waits for them."""
        now = self._count + ahead
        if now < self._due or len(self._crops) < MOVEMENT_FRAMES:
            return []
        if not (self._awake or self.held or is_moving(self._crops)):
            self.rest()
            self._due = now + _IDLE_STEP
            return []
        self._awake, length = True, now - self._first
        grown = 2 * length >= 3 * (self._looked_at - self._first)
        if self.held:  # only a partial can come of a look, until the window is full
            wanted = self._pace.partials and (grown or not self._pace.skips_passes) and is_moving(self._crops)
        else:
            wanted = grown or not self._pace.skips_passes or not is_moving(self._crops)
        if not wanted and length < WINDOW:
            self._due = now + _IDLE_STEP
            return []
        return self._look(self._clip(preview()), ended=False)

    def rest(self, keep: int = _KEPT_WHILE_IDLE) -> None:
        """Forgets all but the last moment. Below zero, it also forgets crops that are yet to be pushed."""
        self._drop_before(self._count - keep)

    def finish(self, preview: Sequence[Pixels] = (), hidden: bool = False) -> list[Update]:
        """Reads what is left. `hidden` says that the mouth has gone out of sight."""
        if self._count + len(preview) <= self._first:
            return []
        clip = self._clip(preview)
        end = self._first + len(clip)
        if self.held:
            speech = speech_in(clip, self._reader.encode(clip))
            finals = self._reader.utterances(around(clip, speech))
            updates = self._unless_cut_off(finals, speech, len(clip), hidden)
        else:
            updates = self._look(clip, True, hidden) if self._awake or is_moving(clip.crops) else []
        self._drop_before(end)
        self._awake = self._announced = False
        return updates

    def _clip(self, preview: Sequence[Pixels]) -> LipClip:
        crops = [*self._crops, *preview[max(self._first - self._count, 0) :]]
        return LipClip(np.stack(crops), self._spec, self._origin + self._first / FPS)

    def _look(self, clip: LipClip, ended: bool, hidden: bool = False) -> list[Update]:
        encoding, length, updates, done = self._reader.encode(clip), len(clip), [], 0
        speech, closed = speech_in(clip, encoding), self._reader.graph.is_closed
        runs = runs_of(speech, length if self.held else SHORT_PAUSE if closed else LONG_PAUSE)
        opened: int | None = None
        for run, following in zip(runs, [*(start for start, _ in runs[1:]), length], strict=False):
            opened = run[0] if opened is None else opened
            pause, last = following - run[1], following == length
            over = (ended and last) or (pause >= LONG_PAUSE and not self.held)
            if over or (closed and pause >= SHORT_PAUSE and not self.held):
                span = (max(opened - MARGIN, done), run[1] + MARGIN)
                own = speech[(speech >= opened) & (speech < run[1])]
                if (finals := self._read(clip, span, len(own), over)) is not None:
                    updates += self._unless_cut_off(finals, own, length, hidden)
                    opened, done = None, min(run[1] + _EDGE, length)
        if opened is not None and length - done >= WINDOW:
            cut = self._forced_cut(speech, encoding, done)
            updates += self._reader.utterances(clip.between(done, cut))
            opened, done, self._announced = cut, cut, False
        elif opened is not None and not done and len(speech) >= _FEWEST_SPEECH_FRAMES and self._pace.partials:
            updates.append(self._partial(clip, encoding, opened))
        elif opened is None and self._announced and not self.held:  # it was no speech after all
            updates.append(final_of(Transcript(reason="no speech"), clip))
            self._announced = False
        self._plan(clip, runs[-1][1] if opened is not None else None, opened, done)
        return updates

    def _read(self, clip: LipClip, span: Run, speech_frames: int, over: bool) -> list[Update] | None:
        """None where the sentence may go on."""
        part = clip.between(*span)
        hypothesis = self._reader.hypothesis(part)
        if over:
            finals = self._reader.utterances(part, hypothesis)
        else:
            result = self._reader.judge(part, hypothesis)
            if not result.text or hypothesis.fits[-1] < _SEEN_WORD:
                return None
            finals = [final_of(result, part)]
        noticed, self._announced = self._announced, False
        noticed |= speech_frames >= _FEWEST_SPEECH_FRAMES and finals[0].reason != "still"
        return [final for final in finals if final.text or noticed]

    def _unless_cut_off(
        self, finals: list[Update], speech: np.ndarray, length: int, hidden: bool
    ) -> list[Update]:
        """Half a command can look like a whole other one."""
        if finals and len(speech) and self._reader.graph.is_closed and self._reader.rejects:
            at_start = self._hidden_before and self._first == 0 and speech[0] < SHORT_PAUSE
            for index, cut_off in ((0, at_start), (-1, hidden and speech[-1] >= length - SHORT_PAUSE)):
                if cut_off:
                    refused = self._reader.rejected(finals[index], "interrupted").values()
                    finals[index] = Update(**refused, start=finals[index].start, end=finals[index].end)
        return finals

    def _forced_cut(self, speech: np.ndarray, encoding: Encoding, done: int) -> int:
        """After the last whole sentence, or else in the longest silence of the window's second half."""
        middle = done + WINDOW // 2
        if ends := [end for end in self._reader.graph.sentence_ends(encoding) if end > middle]:
            return ends[-1]
        marks = np.array([middle, *speech[speech > middle], done + WINDOW])
        widest = int(np.diff(marks).argmax())
        return int(marks[widest : widest + 2].mean())

    def _partial(self, clip: LipClip, encoding: Encoding, opened: int) -> Update:
        self._announced = True
        start, end = (round(clip.start + frame / FPS, 3) for frame in (opened, len(clip)))
        so_far = self._reader.graph.so_far(encoding, clip.start)
        return Update(**so_far.values(), kind="partial", start=start, end=end)

    def _plan(self, clip: LipClip, spoke_until: int | None, opened: int | None, done: int) -> None:
        """The next look comes at the first moment at which the utterance could be over."""
        first, length = self._first, len(clip)
        self._looked_at = first + length
        if spoke_until is None or opened is None:
            self._awake, self._due = is_moving(clip.crops), first + length + SHORT_PAUSE
            keep = WINDOW // 2 if self.held else _KEPT_WHILE_IDLE + SHORT_PAUSE
            self._drop_before(first + max(done, length - keep))
            return
        ends = (spoke_until + SHORT_PAUSE, spoke_until + LONG_PAUSE, length + SHORT_PAUSE)
        self._due = first + next(end for end in ends if end > length)
        self._drop_before(first + max(done, opened - _KEPT_WHILE_IDLE))

    def _drop_before(self, tick: int) -> None:
        if tick > self._first:
            del self._crops[: tick - self._first]
            self._first = tick

"""The one policy for frames in which the mouth cannot be seen: bridge a short gap, and name a long one."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, groupby
from statistics import median_high

import numpy as np

from vsr_runtime.errors import NoFaceError, UnreadableMouthError, VideoError, VsrError
from vsr_runtime.limits import FPS
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import CROPPED_ADVICE, MouthCrop, Problem
from vsr_runtime.vision.movement import FEWEST_MOVING_FRAMES, moving_frames
from vsr_runtime.vision.precropped import usual_lips
from vsr_runtime.vision.quality import HARMLESS_FRAMES

LONGEST_BRIDGE_FRAMES = 8
# Speech this close to a gap may have gone on inside it. A gap ends after as many new pictures.
_CLEARANCE_FRAMES = 6
_WARM_UP_FRAMES = 20
# A second of a 10 fps camera has this many missed ticks that follow another.
_MISSED_AT_10_FPS = 5
_FACELESS = (Problem.NO_FACE, Problem.NO_WHOLE_FACE, Problem.NO_LIGHT)
_ERRORS = dict.fromkeys((*_FACELESS, Problem.NEW_FACE), NoFaceError) | {Problem.NO_FRAMES: VideoError}


@dataclass(frozen=True)
class BridgedFrame:
    tick: int
    mouth: MouthCrop
    made_up: bool = False


@dataclass
class Gap:
    """Ticks that cannot be bridged. `end` grows for as long as the gap lasts."""

    problem: Problem
    start: int
    end: int
    fps: float | None = None
    """The true frame rate, where frames are missing all the time."""

    @property
    def length(self) -> int:
        return self.end - self.start

    def touches(self, first: int, end: int) -> bool:
        return self.end + _CLEARANCE_FRAMES > first and self.start - _CLEARANCE_FRAMES < end

    @property
    def is_warm_up(self) -> bool:
        """A camera's first moments, in which nobody is taken to speak."""
        return self.start == 0 and self.end <= _WARM_UP_FRAMES and self.problem in _FACELESS

    def message(self, when: str = "") -> str:
        cause, remedy = self.problem.value
        rate = f": there are only about {self.fps:.0f} new pictures a second" if self.fps else ""
        return f"{cause}{rate or when}. {remedy}"

    def error(self, when: str | None = None) -> VsrError:
        when = f" from {self.start / FPS:.1f} s to {self.end / FPS:.1f} s" if when is None else when
        return _ERRORS.get(self.problem, UnreadableMouthError)(self.message(when))


class GapBridge:
    """One mouth frame a tick in. Out come unbroken runs of frames, with a `Gap` between two runs.

    One rule covers lost faces, holes and slow cameras: a lone missed tick is free, and those that follow it
    must add up to less than `LONGEST_BRIDGE_FRAMES` in any second. Light that pulses may cost no more
    of them than a camera of 10 fps does.
    """

    def __init__(self) -> None:
        self.tick = self.unseen = self._next = 0
        self._recent: deque[MouthFrame] = deque(maxlen=FPS)
        self._returning: deque[MouthFrame] = deque(maxlen=_CLEARANCE_FRAMES + LONGEST_BRIDGE_FRAMES)
        self._last: MouthCrop | None = None
        self._gap: Gap | None = None

    def push(self, frame: MouthFrame) -> Sequence[BridgedFrame | Gap]:
        gaps = []
        # A cover that hides the mouth also keeps the picture still, and is the better explanation.
        if frame.after and not (frame.after is Problem.NO_FRAMES and self._gap):
            gaps = self._interrupt(frame.after, self.tick - frame.frozen_for)
        self.tick, self.unseen = self.tick + 1, self.unseen + 1 if frame.problem else 0
        self._recent.append(frame)
        if not frame.is_new:
            runs = [len(list(run)) for new, run in groupby(one.is_new for one in self._recent) if not new]
            missed = sum(runs) - len(runs)
            too_slow = runs[-1] > HARMLESS_FRAMES if self._gap else missed >= LONGEST_BRIDGE_FRAMES
            if too_slow or (missed > _MISSED_AT_10_FPS and self._pulses):
                return [*gaps, *self._break(runs)]
        if self._gap is None:
            return self._bridged(frame, self.tick - 1)
        self._returning.append(frame)
        if sum(one.is_new for one in self._returning) < _CLEARANCE_FRAMES:
            return gaps
        frames = list(dropwhile(lambda one: not one.is_new, self._returning))
        self._gap.end = self._next = self.tick - len(frames)
        self._gap, self._recent = None, deque(frames, maxlen=FPS)
        return [one for at, seen in enumerate(frames, self._next) for one in self._bridged(seen, at)]

    @property
    def problem(self) -> Problem:
        """The commonest of the last second."""
        problems = Counter(one.problem for one in self._recent if one.problem)
        return max(problems, key=problems.__getitem__, default=Problem.NO_FRAMES)

    @property
    def _pulses(self) -> bool:
        darks = groupby(one.problem in (Problem.NO_LIGHT, Problem.TOO_DARK) for one in self._recent)
        return sum(is_dark for is_dark, _ in darks) > 2

    def _bridged(self, frame: MouthFrame, tick: int) -> list[BridgedFrame]:
        """Each tick that was missed before this frame takes the nearest that was seen."""
        if frame.mouth is None or frame.problem is not None:
            return []
        before, self._last = self._last or frame.mouth, frame.mouth
        first, self._next = self._next, tick + 1
        nearest = [before if 2 * at + 1 < first + tick else frame.mouth for at in range(first, tick)]
        made_up = len(nearest) > HARMLESS_FRAMES
        fill = [BridgedFrame(at, replace(m, is_new=False), made_up) for at, m in enumerate(nearest, first)]
        return [*fill, BridgedFrame(tick, frame.mouth)]

    def _break(self, runs: list[int]) -> list[Gap]:
        """`runs` are the lengths of the last second's runs of missed ticks."""
        problem = Problem.PULSING if self._pulses else self.problem
        slow = [run for run in runs[:-1] if run > 1]
        gaps = self._interrupt(problem, self.tick - (max(self.unseen, 1) if self._gap is None else 1))
        is_steady = len(slow) > 1 and max(runs) <= LONGEST_BRIDGE_FRAMES
        if self._gap and problem is Problem.NO_FRAMES and is_steady:
            # Repeats go unseen while the lips rest, so their number in a row tells the rate.
            self._gap.fps = FPS / (median_high(slow) + 1)
        return gaps

    def _interrupt(self, problem: Problem, start: int) -> list[Gap]:
        self._last = None
        self._returning.clear()
        if self._gap is not None and problem is self._gap.problem:
            self._gap.end = self.tick
            return []
        self._gap = Gap(problem, start, self.tick)
        return [self._gap]


def commonest_gap(gaps: Iterable[Gap]) -> Gap:
    """The first with the problem that took the most time. A face that shows beats one that does not."""
    gaps, ticks = list(gaps), Counter[Problem]()
    for gap in gaps:
        ticks[gap.problem] += gap.length
    return max(gaps, key=lambda gap: (ticks[gap.problem], gap.problem not in _FACELESS))


def no_face_error(problems: Counter[Problem | None]) -> VsrError:
    if 2 * problems[Problem.NO_LIGHT] > problems.total():
        return NoFaceError("no face was found: the picture is too dark. Add light from the front.")
    advice = f" {CROPPED_ADVICE}" if problems[Problem.NO_WHOLE_FACE] else ""
    return NoFaceError(f"no face was found. Show the whole face, well lit and turned to the camera.{advice}")


def require_face(mouth_frames: Sequence[MouthFrame]) -> None:
    if not any(frame.mouth for frame in mouth_frames):
        raise no_face_error(Counter(frame.problem for frame in mouth_frames))


def clip_of(frames: Sequence[BridgedFrame], spec: CropSpec, origin: float = 0.0) -> LipClip:
    """`origin` is the time of tick zero."""
    return LipClip(
        crops=np.stack([frame.mouth.pixels for frame in frames]),
        spec=spec,
        start=origin + frames[0].tick / FPS,
        lips=np.stack([frame.mouth.lips for frame in frames]),
        made_up=np.array([frame.made_up for frame in frames]),
    )


def frames_in(clip: LipClip) -> Iterator[BridgedFrame]:
    lips = usual_lips(clip.spec)
    for tick, crop in enumerate(clip.crops):
        yield BridgedFrame(tick, MouthCrop(crop, lips), clip.made_up is not None and clip.made_up[tick])


def bridge_gaps(mouth_frames: Sequence[MouthFrame], spec: CropSpec) -> LipClip:
    """One take as one clip. A long gap is an error, unless all of the movement keeps clear of it."""
    require_face(mouth_frames)
    bridge, gaps, runs = GapBridge(), list[Gap](), [list[BridgedFrame]()]
    for item in (item for frame in mouth_frames for item in bridge.push(frame)):
        if isinstance(item, Gap):
            gaps.append(item)
            runs.append([])
        else:
            runs[-1].append(item)
    if not any(runs):
        problem = Counter(frame.problem for frame in mouth_frames).most_common(1)[0][0]
        raise (commonest_gap(gaps) if gaps else Gap(problem or Problem.NO_FACE, 0, 0)).error("")
    clips = [clip_of(run, spec) for run in runs if run]
    if not (gaps := [gap for gap in gaps if not gap.is_warm_up]):
        return clips[0]
    moving = [(clip, np.flatnonzero(moving_frames(clip.crops)) + round(clip.start * FPS)) for clip in clips]
    spoken = [(clip, ticks) for clip, ticks in moving if len(ticks) >= FEWEST_MOVING_FRAMES]
    if len(spoken) != 1:
        raise commonest_gap(gaps).error()
    clip, ticks = spoken[0]
    for gap in gaps:
        if gap.touches(ticks[0], ticks[-1] + 1):
            raise gap.error()
    return clip

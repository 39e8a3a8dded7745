"""Finds the speaker's face in each tick's picture."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS
from vsr_runtime.threads import submit
from vsr_runtime.vision.face_detector import Square
from vsr_runtime.vision.face_mesh import Face
from vsr_runtime.vision.frames import Frame, FrameOptions, Region
from vsr_runtime.vision.landmarks import FacePicker
from vsr_runtime.vision.precropped import refuse_a_crop
from vsr_runtime.vision.tracker import FaceTracker, faces_beside, looks_blue

# Threads that seldom wait for each other are faster. Large pictures get few groups, to bound the memory.
_BYTES_AHEAD, _GROUPS_AHEAD = 24_000_000, (2, 25)


@dataclass(frozen=True)
class TrackedFrame:
    """What was made of one tick."""

    frame: Frame
    face: Face | None
    blue_first: bool
    choice_is_final: bool = True
    chose_again: bool = False
    """The faces before this one were someone else's."""
    new_face: bool = False
    """This face has taken the place of another."""
    repeats: int = 0
    """How many ticks before this one showed the very same picture."""
    is_crop: bool = False
    beside: Region | None = None
    """The part of the picture that holds another face, if one was seen at the start."""


class FaceFollower:
    def __init__(self, options: FrameOptions) -> None:
        self._options, self._tracker, self._picker = options, FaceTracker(), FacePicker()
        self.latest: TrackedFrame | None = None
        self._blue_first: bool | None = None
        self._beside: Region | None = None
        self._other: Region | None = None
        self._ticks = self._look_again_at = 0

    def other_face(self) -> Region | None:
        """The largest face beside the speaker's. It is looked for on demand, and at most twice a second."""
        if (step := self.latest) and step.face and self._ticks >= self._look_again_at:
            others = faces_beside(step.frame.picture, step.face.region())
            self._other, self._look_again_at = (
                others[0].box.upright() if others else None,
                self._ticks + FPS // 2,
            )
        return self._other

    def follow(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """It works in a thread of its own, while the caller's decodes ahead and crops behind."""
        pending: deque[Future[list[TrackedFrame]]] = deque()
        frames = iter(frames)
        with ThreadPoolExecutor(1) as worker:
            while True:
                try:
                    group = list(islice(frames, self._options.mesh_every))
                except VideoError:  # utterances that ended before the damage are still read
                    yield from (step for steps in pending for step in steps.result())
                    raise
                if not group:
                    break
                pending.append(submit(worker, self.steps, group))
                room = _BYTES_AHEAD // (len(group) * group[0].picture.nbytes)
                while len(pending) > min(max(room, _GROUPS_AHEAD[0]), _GROUPS_AHEAD[1]):
                    yield from pending.popleft().result()
            yield from (step for steps in pending for step in steps.result())

    def steps(self, group: list[Frame]) -> list[TrackedFrame]:
        moves = (
            self.latest is not None and group[-1] is not self.latest.frame and not self._resized(group[-1])
        )
        may_interpolate = moves and len(group) > 1 and all(frame.faces is None for frame in group)
        interpolated = self._tracker.interpolate(group[-1].picture, len(group)) if may_interpolate else None
        steps, self._ticks = [], self._ticks + len(group)
        for index, frame in enumerate(group):
            latest = self.latest
            if latest is not None and frame is latest.frame:
                face = interpolated[index] if interpolated else latest.face
                self.latest = replace(
                    latest, face=face, chose_again=False, new_face=False, repeats=latest.repeats + 1
                )
            elif self._options.cropped:
                self.latest = TrackedFrame(frame, None, self._options.color == "bgr", is_crop=True)
            elif frame.faces is None:
                self.latest = self._tracked(frame, interpolated[index] if interpolated else None)
            else:
                self.latest = self._picked(frame, frame.faces)
            steps.append(self.latest)
        return steps

    def _resized(self, frame: Frame) -> bool:
        return self.latest is not None and frame.picture.shape != self.latest.frame.picture.shape

    def _tracked(self, frame: Frame, interpolated: Face | None) -> TrackedFrame:
        tracker, color, before = self._tracker, self._options.color, self._tracker.chose_again
        face = interpolated or tracker.track(frame.picture)
        blue_first = tracker.blue_first if color is None else color == "bgr"
        if face is not None and not tracker.choice_is_final:
            refuse_a_crop(frame.picture, face)
        if face is not None and tracker.other is not None and self._beside is None:
            self._beside = _around(tracker.other, face.region(), frame, self._options.region)
        return TrackedFrame(
            frame=frame,
            face=face,
            blue_first=blue_first,
            choice_is_final=tracker.choice_is_final,
            chose_again=tracker.chose_again and not before,
            new_face=tracker.new_face,
            beside=self._beside,
        )

    def _picked(self, frame: Frame, faces: list[Face]) -> TrackedFrame:
        face, color = self._picker.pick(frame.picture, faces), self._options.color
        if face is not None and self._blue_first is None:
            self._blue_first = looks_blue(frame.picture, face.region()) if color is None else color == "bgr"
        return TrackedFrame(frame, face, bool(self._blue_first), new_face=self._picker.new_face)


def _around(other: Square, chosen: Square, frame: Frame, within: Region | None) -> Region:
    """Room for the other face to move in, which stops short of the chosen one."""
    centre, away = np.array([other.x, other.y]), np.array([other.x - chosen.x, other.y - chosen.y])
    low, high = (centre - other.side).clip(min=0), (centre + other.side).clip(max=frame.picture.shape[1::-1])
    axis = np.abs(away).argmax()
    border = centre[axis] - away[axis] / 2
    low[axis], high[axis] = (
        (max(low[axis], border), high[axis]) if away[axis] > 0 else (low[axis], min(high[axis], border))
    )
    x, y = low + np.clip(within[:2] if within else 0, 0, None)
    return round(x), round(y), round(high[0] - low[0]), round(high[1] - low[1])

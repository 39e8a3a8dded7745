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
from vsr_runtime.vision.identity import Likeness, likeness_of
from vsr_runtime.vision.precropped import refuse_a_crop
from vsr_runtime.vision.quality import HARMLESS_FRAMES
from vsr_runtime.vision.tracker import FaceTracker, faces_beside

LOOKAHEAD = 6
"""Each crop waits for this many ticks, which steady it and can still overturn the choice of its face."""
# Threads that seldom wait for each other are faster. This bounds the pictures that are decoded ahead.
_BYTES_AHEAD = 24_000_000


@dataclass(frozen=True)
class TrackedFrame:
    """What was made of one tick."""

    frame: Frame
    face: Face | None
    blue_first: bool
    likeness: Likeness | None = None
    """Where the face was found in this very picture, and not interpolated."""
    is_sure: bool = False
    """Until the mesh has once been sure of a face, it may be following decoding noise."""
    chose_again: bool = False
    """The faces before this one were someone else's."""
    repeats: int = 0
    """How many ticks before this one showed the very same picture."""
    is_crop: bool = False
    beside: Region | None = None
    """The part of the picture that holds another face, if one was seen at the start."""


class FaceFollower:
    def __init__(self, options: FrameOptions) -> None:
        self._options, self._tracker = options, FaceTracker()
        self.latest: TrackedFrame | None = None
        self._has_chosen, self._ticks, self._other_due = False, 0, 0
        self._other: Region | None = None

    def other_face(self) -> Region | None:
        """The largest face beside the speaker's. It is looked for on demand, and at most twice a second."""
        if (step := self.latest) and step.face and self._ticks >= self._other_due:
            others = faces_beside(step.frame.picture, step.face.region)
            self._other, self._other_due = others[0].upright() if others else None, self._ticks + FPS // 2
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
                while len(pending) > 2 + min(_BYTES_AHEAD // (len(group) * group[0].picture.nbytes), FPS):
                    yield from pending.popleft().result()
            yield from (step for steps in pending for step in steps.result())

    def steps(self, group: list[Frame]) -> list[TrackedFrame]:
        is_new = self.latest is not None and group[-1] is not self.latest.frame
        skips = self._has_chosen and is_new and len(group) > 1 and all(one.faces is None for one in group)
        faces = self._tracker.interpolate(group[-1].picture, len(group)) if skips else None
        steps = []
        for index, frame in enumerate(group):
            if (last := self.latest) is not None and frame is last.frame:
                face = faces[index] if faces else last.face
                self.latest = replace(
                    last, face=face, likeness=None, chose_again=False, repeats=last.repeats + 1
                )
            elif self._options.cropped:
                self.latest = TrackedFrame(frame, None, self._options.color == "bgr", is_crop=True)
            else:
                self.latest = self._tracked(frame, faces[index] if faces else None, frame is group[-1])
            self._ticks += bool(self._ticks or self.latest.face)
            steps.append(self.latest)
        return steps

    def _tracked(self, frame: Frame, interpolated: Face | None, was_fitted: bool) -> TrackedFrame:
        tracker, picture, options, other, chose_again = (
            self._tracker,
            frame.picture,
            self._options,
            None,
            False,
        )
        if not self._has_chosen and self._ticks >= LOOKAHEAD - HARMLESS_FRAMES and frame.faces is None:
            self._has_chosen, (other, chose_again) = True, tracker.look_again(picture)
        face = interpolated or tracker.track(picture, frame.faces)
        beside = self.latest.beside if self.latest else None
        if face is not None and not self._has_chosen and frame.faces is None:
            refuse_a_crop(picture, face)
        return TrackedFrame(
            frame=frame,
            face=face,
            blue_first=tracker.blue_first if options.color is None else options.color == "bgr",
            likeness=likeness_of(picture, face) if face and (was_fitted or not interpolated) else None,
            is_sure=tracker.convinced,
            chose_again=chose_again,
            beside=_around(other, face.region, frame, options.region) if other and face else beside,
        )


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

"""Finds the speaker's face in each tick's picture."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_mesh import Face
from vsr_runtime.vision.frames import Frame, FrameOptions
from vsr_runtime.vision.landmarks import FacePicker
from vsr_runtime.vision.tracker import FaceTracker, looks_blue

_GROUPS_AHEAD = 2
# By now the speaker has left, and may come back anywhere.
_START_AFRESH_AFTER = 3 * FPS


@dataclass(frozen=True)
class TrackedFrame:
    """What was made of one tick."""

    frame: Frame
    face: Face | None
    blue_first: bool
    choice_is_final: bool = True
    chose_again: bool = False
    """The faces before this one were someone else's."""
    repeats: int = 0
    """How many ticks before this one showed the very same picture."""


class FaceFollower:
    def __init__(self, options: FrameOptions) -> None:
        self._options, self._tracker, self._picker = options, FaceTracker(), FacePicker()
        self._latest: TrackedFrame | None = None
        self._blue_first: bool | None = None

    def follow(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """It works in a thread of its own, while the caller's decodes ahead and crops behind."""
        pending: deque[Future[list[TrackedFrame]]] = deque()
        frames = iter(frames)
        with ThreadPoolExecutor(1) as worker:
            while group := list(islice(frames, self._options.mesh_every)):
                pending.append(worker.submit(self.steps, group))
                if len(pending) > _GROUPS_AHEAD:
                    yield from pending.popleft().result()
            for steps in pending:
                yield from steps.result()

    def steps(self, group: list[Frame]) -> list[TrackedFrame]:
        if max(self._tracker.lost_for, self._picker.lost_for) > _START_AFRESH_AFTER:
            self._tracker, self._picker = FaceTracker(), FacePicker()
        moves = (
            self._latest is not None and group[-1] is not self._latest.frame and not self._resized(group[-1])
        )
        may_interpolate = moves and len(group) > 1 and all(frame.faces is None for frame in group)
        interpolated = self._tracker.interpolate(group[-1].picture, len(group)) if may_interpolate else None
        steps = []
        for index, frame in enumerate(group):
            latest = self._latest
            if self._resized(frame) and not interpolated:
                self._tracker, self._picker = FaceTracker(), FacePicker()
            if latest is not None and frame is latest.frame:
                face = interpolated[index] if interpolated else latest.face
                self._latest = replace(latest, face=face, chose_again=False, repeats=latest.repeats + 1)
            elif frame.faces is None:
                self._latest = self._tracked(frame, interpolated[index] if interpolated else None)
            else:
                self._latest = self._picked(frame, frame.faces)
            steps.append(self._latest)
        return steps

    def _resized(self, frame: Frame) -> bool:
        return self._latest is not None and frame.picture.shape != self._latest.frame.picture.shape

    def _tracked(self, frame: Frame, interpolated: Face | None) -> TrackedFrame:
        tracker, color, before = self._tracker, self._options.color, self._tracker.chose_again
        face = interpolated or tracker.track(frame.picture)
        blue_first = tracker.blue_first if color is None else color == "bgr"
        return TrackedFrame(
            frame, face, blue_first, tracker.choice_is_final, tracker.chose_again and not before
        )

    def _picked(self, frame: Frame, faces: list[Face]) -> TrackedFrame:
        face, color = self._picker.pick(faces), self._options.color
        if face is not None and self._blue_first is None:
            self._blue_first = looks_blue(frame.picture, face.region()) if color is None else color == "bgr"
        return TrackedFrame(frame, face, bool(self._blue_first))

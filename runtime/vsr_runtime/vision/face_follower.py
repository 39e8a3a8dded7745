"""Finds the speaker's face in each tick's picture."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_mesh import Face
from vsr_runtime.vision.frames import FrameOptions, Shot
from vsr_runtime.vision.landmarks import FacePicker
from vsr_runtime.vision.tracker import FaceTracker, looks_blue

_GROUPS_AHEAD = 2
# By now the speaker has left, and may come back anywhere.
_START_AFRESH_AFTER = 3 * FPS


@dataclass(frozen=True)
class Step:
    """What was made of one tick."""

    shot: Shot
    face: Face | None
    blue_first: bool
    has_chosen: bool = True
    changed_its_mind: bool = False
    """The faces before this one were someone else's."""
    repeats: int = 0
    """How many ticks before this one showed the very same picture."""


class Follower:
    def __init__(self, options: FrameOptions) -> None:
        self._options, self._tracker, self._picker = options, FaceTracker(), FacePicker()
        self._latest: Step | None = None
        self._blue_first: bool | None = None

    def follow(self, shots: Iterable[Shot]) -> Iterator[Step]:
        """It works in a thread of its own, while the caller's decodes ahead and crops behind."""
        pending: deque[Future[list[Step]]] = deque()
        shots = iter(shots)
        with ThreadPoolExecutor(1) as worker:
            while group := list(islice(shots, self._options.mesh_every)):
                pending.append(worker.submit(self.steps, group))
                if len(pending) > _GROUPS_AHEAD:
                    yield from pending.popleft().result()
            for steps in pending:
                yield from steps.result()

    def steps(self, group: list[Shot]) -> list[Step]:
        if max(self._tracker.lost_for, self._picker.lost_for) > _START_AFRESH_AFTER:
            self._tracker, self._picker = FaceTracker(), FacePicker()
        moves = (
            self._latest is not None and group[-1] is not self._latest.shot and not self._resized(group[-1])
        )
        may_glide = moves and len(group) > 1 and all(shot.faces is None for shot in group)
        glided = self._tracker.glide(group[-1].picture, len(group)) if may_glide else None
        steps = []
        for index, shot in enumerate(group):
            latest = self._latest
            if self._resized(shot) and not glided:
                self._tracker, self._picker = FaceTracker(), FacePicker()
            if latest is not None and shot is latest.shot:
                face = glided[index] if glided else latest.face
                self._latest = replace(latest, face=face, changed_its_mind=False, repeats=latest.repeats + 1)
            elif shot.faces is None:
                self._latest = self._tracked(shot, glided[index] if glided else None)
            else:
                self._latest = self._picked(shot, shot.faces)
            steps.append(self._latest)
        return steps

    def _resized(self, shot: Shot) -> bool:
        return self._latest is not None and shot.picture.shape != self._latest.shot.picture.shape

    def _tracked(self, shot: Shot, glided: Face | None) -> Step:
        tracker, color, before = self._tracker, self._options.color, self._tracker.changed_its_mind
        face = glided or tracker.track(shot.picture)
        blue_first = tracker.blue_first if color is None else color == "bgr"
        return Step(shot, face, blue_first, tracker.has_chosen, tracker.changed_its_mind and not before)

    def _picked(self, shot: Shot, faces: list[Face]) -> Step:
        face, color = self._picker.pick(faces), self._options.color
        if face is not None and self._blue_first is None:
            self._blue_first = looks_blue(shot.picture, face.region()) if color is None else color == "bgr"
        return Step(shot, face, bool(self._blue_first))

"""The stretches of a recording in which one face can be read without a break."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS, MAX_VIDEO_SECONDS
from vsr_runtime.vision.extract import crop_mouths
from vsr_runtime.vision.face_detector import Square
from vsr_runtime.vision.face_follower import FaceFollower, TrackedFrame
from vsr_runtime.vision.frames import Frame, FrameOptions, frames_from
from vsr_runtime.vision.gaps import Gap, GapBridge, commonest_gap, no_face_error
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.mouth_check import Problem
from vsr_runtime.vision.movement import MovementDetector

_OPTIONS = FrameOptions(color="rgb")
_THUMBNAIL = 32
# In grey levels. A cut is also sudden: a pan or a shaking camera changes every picture about as much.
_LEAST_CUT, _SUDDEN, _RECENT = 10.0, 3.0, 5
# An edit in front of one background changes little but the face's place. As a share of its region.
_JUMP_CUT = 0.1


@dataclass
class FaceTrack:
    """Ticks from `start` on."""

    start: int
    moving: list[bool] = field(default_factory=list)
    regions: list[tuple[float, float, float]] = field(default_factory=list)
    """The middle and the side of the face's square."""

    @property
    def end(self) -> int:
        return self.start + len(self.moving)


class ShotCounter:
    """Give it each tick's picture, and it gives the number of the shot."""

    def __init__(self) -> None:
        self._shot = 0
        self._last: tuple[Pixels, Pixels] | None = None
        self._changes: deque[float] = deque(maxlen=_RECENT)

    def __call__(self, frame: Frame) -> int:
        picture = frame.picture
        if self._last is not None and picture is self._last[0]:
            return self._shot
        step = max(min(picture.shape[:2]) // (4 * _THUMBNAIL), 1)
        small = cv2.resize(picture[::step, ::step], (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
        if self._last is not None:
            change = float(cv2.absdiff(small, self._last[1]).mean())
            usual = float(np.median(self._changes)) if self._changes else np.inf
            self._shot += picture.shape != self._last[0].shape or change > max(_LEAST_CUT, _SUDDEN * usual)
            self._changes.append(change)
        self._last = picture, small
        return self._shot


def face_tracks(video: Path) -> list[FaceTrack]:
    """Each shot is tracked afresh, so its largest face is chosen. Raises if no mouth can ever be read."""
    tracks: list[FaceTrack] = []
    gaps, ticks = list[Gap](), 0
    for _, shot in groupby(frames_from(video, _OPTIONS, MAX_VIDEO_SECONDS), ShotCounter()):
        regions: list[Square | None] = []
        bridge, track = GapBridge(), None
        for mouth in crop_mouths(_noting(FaceFollower(_OPTIONS).follow(shot), regions), CropSpec()):
            for item in bridge.push(mouth):
                if isinstance(item, Gap):
                    gaps.append(item)
                    track = None
                    continue
                region, before = regions[item.tick], regions[max(item.tick - 1, 0)]
                if track is None or (
                    region and before and region.distance_to(before) > _JUMP_CUT * before.side
                ):
                    track, movement = FaceTrack(ticks + item.tick), MovementDetector()
                    tracks.append(track)
                track.moving.append(bool(movement.moves(item.mouth.pixels)))
                track.regions.append((region.x, region.y, region.side) if region else (np.nan,) * 3)
        ticks += len(regions)
    if not tracks:
        problem = commonest_gap(gaps).problem if gaps else Problem.NO_FACE
        faceless = problem in (Problem.NO_FACE, Problem.NO_WHOLE_FACE, Problem.NO_LIGHT)
        raise no_face_error(Counter([problem])) if faceless else Gap(problem, 0, FPS).error(" throughout")
    return tracks


def _noting(steps: Iterable[TrackedFrame], regions: list[Square | None]) -> Iterator[TrackedFrame]:
    for step in steps:
        regions.append(step.face.region if step.face else None)
        yield step

"""Tracked faces in, aligned mouth crops out. Training and reading share this one cropper."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_follower import LOOKAHEAD, TrackedFrame
from vsr_runtime.vision.face_mesh import LEFT_EYE, LIPS, NOSE, RIGHT_EYE, Face
from vsr_runtime.vision.frames import Region
from vsr_runtime.vision.identity import Likeness, is_new_face
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.mouth_check import MouthCrop, Problem, find_problem, is_unlit
from vsr_runtime.vision.movement import MOVING_FROM
from vsr_runtime.vision.precropped import as_mouth, may_be_a_crop
from vsr_runtime.vision.quality import (
    HARMLESS_FRAMES,
    Change,
    ChangeMeter,
    bands_remain,
    deflickered,
    is_dark_pulse,
    is_leap,
    is_repeat,
    peak,
)
from vsr_runtime.vision.tracker import LEAP

# Where the eyes, the nose and the mouth lie on Auto-AVSR's 256x256 canvas, as x + iy.
_REFERENCE = np.array([102.07 + 94.27j, 156.36 + 93.58j, 129.00 + 135.90j, 129.31 + 157.82j])
_CENTRED_REFERENCE = _REFERENCE - _REFERENCE.mean()
_ANCHOR_POINTS = np.concatenate([LEFT_EYE, RIGHT_EYE, NOSE, LIPS])
_ANCHOR_SIZES = np.array([len(group) for group in (LEFT_EYE, RIGHT_EYE, NOSE, LIPS)])
_ANCHOR_STARTS = _ANCHOR_SIZES.cumsum() - _ANCHOR_SIZES
_CANVAS_WIDTH_OF_CROP = 96


@dataclass(frozen=True)
class MouthPatch:
    """What is kept of a frame until its neighbours are known: the mouth's surroundings, not the picture."""

    anchors: np.ndarray  # (4,) complex: eye, eye, nose, mouth, in picture pixels
    lips: np.ndarray  # (40,) complex, in picture pixels
    pixels: Pixels
    patch_origin: complex  # the picture position of the patch's first pixel
    patch_step: int  # picture pixels per patch pixel
    mouth_in_frame: bool

    @cached_property
    def eyes(self) -> complex:
        return complex(self.anchors[1] - self.anchors[0])


def cut_patch(picture: Pixels, face: Face, spec: CropSpec, blue_first: bool) -> MouthPatch:
    marks = face.points[_ANCHOR_POINTS].astype(float, copy=False)
    points, lips = marks.view(complex)[:, 0], marks[-len(LIPS) :]
    anchors = np.add.reduceat(points, _ANCHOR_STARTS) / _ANCHOR_SIZES
    height, width = picture.shape[:2]
    to_picture = 1 / _to_crop_scale(anchors, spec)
    step = max(int(abs(to_picture)), 1)
    # Wide enough for the turned crop, and for what smoothing may scale and shift it by.
    half = math.ceil(0.65 * max(spec.shape[:2]) * (abs(to_picture.real) + abs(to_picture.imag)) / step) + 2
    mouth = complex(anchors[3])
    left, top = round(mouth.real) - half * step, round(mouth.imag) - half * step
    pixels = _window(picture, left, top, 2 * half * step)
    if spec.color == "gray":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if blue_first else cv2.COLOR_RGB2GRAY)
    elif blue_first:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    pixels = cv2.resize(pixels, (2 * half, 2 * half), interpolation=cv2.INTER_AREA)
    in_frame = bool(lips.min() >= 0 and (lips < (width, height)).all())
    origin = complex(left, top) + (step - 1) / 2 * (1 + 1j)
    return MouthPatch(anchors, points[-len(LIPS) :], pixels, origin, step, in_frame)


def crop_mouth(patch: MouthPatch, neighbours: Sequence[MouthPatch], spec: CropSpec) -> MouthCrop:
    """The face's shape is the mean over `neighbours`, and its place is this frame's own."""
    shape = sum(near.anchors for near in neighbours) / np.float64(len(neighbours))
    return _crop(patch, shape + (patch.anchors - shape).sum() / len(_REFERENCE), spec)


def _to_crop_scale(anchors: np.ndarray, spec: CropSpec) -> complex:
    """The least-squares turn and scale from picture to crop, as one complex factor."""
    centred = anchors - anchors.sum() / len(anchors)
    to_canvas = np.vdot(centred, _CENTRED_REFERENCE) / np.vdot(centred, centred)
    return complex(to_canvas * spec.width / _CANVAS_WIDTH_OF_CROP)


def _crop(patch: MouthPatch, anchors: np.ndarray, spec: CropSpec) -> MouthCrop:
    scale = _to_crop_scale(anchors, spec)
    shift = complex(spec.width / 2, spec.height / 2) - scale * anchors[3]
    patch_scale, patch_shift = scale * patch.patch_step, scale * patch.patch_origin + shift
    pixels, shrink = patch.pixels, 1 / abs(patch_scale)
    if shrink > 1.1:  # bilinear sampling alone would alias
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 * math.sqrt(shrink**2 - 1))
    matrix = np.array(
        [
            [patch_scale.real, -patch_scale.imag, patch_shift.real],
            [patch_scale.imag, patch_scale.real, patch_shift.imag],
        ]
    )
    crop = cv2.warpAffine(pixels, matrix, (spec.width, spec.height), borderMode=cv2.BORDER_REPLICATE)
    lips = (scale * patch.lips + shift).view(float).reshape(-1, 2).astype(np.float32)
    eyes, width = float(abs(anchors[1] - anchors[0])), float(abs(patch.lips[10] - patch.lips[0]))
    return MouthCrop(crop, lips, eyes, width, patch.mouth_in_frame)


def _window(picture: Pixels, left: int, top: int, side: int) -> Pixels:
    """A square of the picture, with the edge pixels repeated where it sticks out."""
    height, width = picture.shape[:2]
    if left >= 0 and top >= 0 and left + side <= width and top + side <= height:
        return picture[top : top + side, left : left + side]
    move = np.array([[1.0, 0, -left], [0, 1.0, -top]])
    return cv2.warpAffine(
        picture, move, (side, side), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )


@dataclass(frozen=True)
class MouthFrame:
    """One tick's mouth, and why it cannot be read."""

    mouth: MouthCrop | None
    problem: Problem | None
    after: Problem | None = None
    """Why it does not follow on from the frame before."""
    frozen_for: int = 0
    beside: Region | None = None
    """Where another face is."""

    @property
    def is_new(self) -> bool:
        return self.mouth is not None and self.problem is None and self.mouth.is_new


@dataclass
class _Tick:
    """A `TrackedFrame` without its picture."""

    source: MouthPatch | MouthCrop | None
    problem: Problem | None
    change: Change | None
    repeats: int
    likeness: Likeness | None
    earlier_faces: Sequence[Likeness]
    beside: Region | None
    frozen_for: int = 0
    """Of a long freeze that began in mid-movement, and ends with this tick."""


class MouthCropper:
    """Faces in, checked mouth crops out, a few ticks later: each is steadied and judged by its neighbours."""

    def __init__(self, spec: CropSpec) -> None:
        self._spec, self._meter = spec, ChangeMeter()
        self._ticks: deque[_Tick] = deque(maxlen=2 * LOOKAHEAD + 1)
        self._faces: deque[Likeness] = deque(maxlen=LOOKAHEAD // 2)
        self.waiting = self._frozen_for = 0
        self._froze_in_movement = self._had_problem = False
        self.recent: deque[MouthFrame] = deque(maxlen=FPS)

    def push(self, step: TrackedFrame) -> list[MouthFrame]:
        if step.chose_again:
            self._faces.clear()
            for one in self._ticks:
                one.source, one.problem = None, Problem.NO_FACE
        self._ticks.append(tick := self._observe(step))
        self._faces += [step.likeness] if step.likeness and step.is_sure else []
        self._note_repeats(tick)
        self.waiting += 1
        return self._emit([self._crop(-self.waiting)] if self.waiting > LOOKAHEAD else [])

    def peek(self) -> list[MouthFrame]:
        """The ticks that still wait, as they would come out if nothing followed."""
        return list(map(self._crop, range(-self.waiting, 0)))

    def flush(self) -> list[MouthFrame]:
        return self._emit(self.peek())

    def _emit(self, frames: list[MouthFrame]) -> list[MouthFrame]:
        self.waiting -= len(frames)
        self.recent += frames
        return frames

    def _observe(self, step: TrackedFrame) -> _Tick:
        picture, problem, change = step.frame.picture, None, None
        source: MouthPatch | MouthCrop | None = None
        if step.repeats > HARMLESS_FRAMES:
            problem = Problem.NO_FRAMES
        elif step.is_crop:
            source = as_mouth(picture, self._spec, step.blue_first)
            change = self._meter.measure(picture, complex(*picture.shape[1::-1]) / 2, picture.shape[1] / 2)
        elif step.face is not None:
            source = cut_patch(picture, step.face, self._spec, step.blue_first)
            change = self._meter.measure(picture, complex(source.anchors[3]), abs(source.eyes))
        elif is_unlit(picture):
            problem = Problem.NO_LIGHT
        else:
            problem = Problem.NO_WHOLE_FACE if may_be_a_crop(picture) else Problem.NO_FACE
        return _Tick(source, problem, change, step.repeats, step.likeness, tuple(self._faces), step.beside)

    def _note_repeats(self, newest: _Tick) -> None:
        """Repeats are lost frames if the timestamps say so, or if the picture then leaps."""
        ticks, run, lost = list(self._ticks), self._frozen_for, []
        self._frozen_for = run + 1 if newest.change and newest.change.frozen else 0
        if not run:
            self._froze_in_movement = peak(_changes(ticks[-1 - LOOKAHEAD // 2 : -1])) > MOVING_FROM
        if newest.repeats > HARMLESS_FRAMES:
            lost = ticks[-newest.repeats :]
        elif newest.change and is_leap(newest.change) and run > HARMLESS_FRAMES:
            if run <= LOOKAHEAD:
                lost = ticks[-1 - run : -1]
            elif self._froze_in_movement:  # otherwise it was a rest, and then a cut
                newest.frozen_for = run
        for one in lost:
            one.problem = Problem.NO_FRAMES

    def _crop(self, index: int) -> MouthFrame:
        ticks, index = list(self._ticks), len(self._ticks) + index
        now, before, after = ticks[index], ticks[max(index - LOOKAHEAD, 0) : index], ticks[index + 1 :]
        if (source := now.source) is None:
            return MouthFrame(None, now.problem)
        if isinstance(source, MouthPatch):
            mouth = self._steadied(source, now.change, [*before, now, *after])
            may_be_covered = now.likeness or self._had_problem or (now.change and is_leap(now.change))
            problem = now.problem or find_problem(mouth, bool(may_be_covered))
        else:
            mouth, problem = source, now.problem or (None if now.change else Problem.TOO_DARK)
        near = 2 * HARMLESS_FRAMES  # enough to reach both ends of a picture that is shown at 5 fps
        earlier, later = _changes(before[-near:]), _changes(after[:near])
        if is_dark_pulse(now.change, earlier, later):
            problem = Problem.TOO_DARK
        elif len(around := _changes(ticks)) > 2 * LOOKAHEAD and bands_remain(around):
            problem = problem or Problem.BANDS
        self._had_problem = problem is not None
        # Next to a tick that is known to be missed, a small change is a slow moment of a slow camera.
        is_timed = any(one.repeats or not one.change for one in (*before[-1:], *after[:1]))
        may_repeat = now.change if now.change and (now.change.frozen or not is_timed) else None
        if now.repeats or (may_repeat and is_repeat(may_repeat, earlier, later)):
            mouth = replace(mouth, is_new=False)
        later_faces = [one.likeness for one in (now, *after) if one.likeness]
        if now.likeness and is_new_face(now.earlier_faces, later_faces):
            return MouthFrame(mouth, problem, Problem.NEW_FACE)
        if now.frozen_for and now.change and is_leap(now.change, later[:-1]):
            return MouthFrame(mouth, problem, Problem.NO_FRAMES, now.frozen_for)
        return MouthFrame(mouth, problem, beside=now.beside)

    def _steadied(self, patch: MouthPatch, change: Change | None, around: Sequence[_Tick]) -> MouthCrop:
        """By the lit neighbours that are of the same shot."""
        lit = [
            (one.source, one.change) for one in around if one.change and isinstance(one.source, MouthPatch)
        ]
        shot = [(one, seen) for one, seen in lit if abs(one.eyes - patch.eyes) <= 2 * LEAP * abs(patch.eyes)]
        if change is None:
            return crop_mouth(patch, [patch], self._spec)
        rows = patch.patch_origin.imag + patch.patch_step * np.arange(len(patch.pixels))
        pixels = deflickered(patch.pixels, rows, change, [seen for _, seen in shot])
        patch = patch if pixels is patch.pixels else replace(patch, pixels=pixels)
        return crop_mouth(patch, [one for one, _ in shot], self._spec)


def _changes(ticks: Sequence[_Tick]) -> list[Change]:
    return [one.change for one in ticks if one.change]

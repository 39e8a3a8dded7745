"""Tracked faces in, aligned mouth crops out. Training and reading share this one cropper."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_follower import TrackedFrame
from vsr_runtime.vision.face_mesh import LEFT_EYE, LIPS, NOSE, RIGHT_EYE, Face
from vsr_runtime.vision.frames import Region
from vsr_runtime.vision.freezes import FEWEST_FROZEN, Change, change_between, is_jump
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.mouth_check import MouthCrop, Problem, find_problem, is_dark
from vsr_runtime.vision.precropped import as_mouth, may_be_a_crop

# Where the eyes, the nose and the mouth lie on Auto-AVSR's 256x256 canvas, as x + iy.
_REFERENCE = np.array([102.07 + 94.27j, 156.36 + 93.58j, 129.00 + 135.90j, 129.31 + 157.82j])
_CENTRED_REFERENCE = _REFERENCE - _REFERENCE.mean()
_ANCHOR_POINTS = np.concatenate([LEFT_EYE, RIGHT_EYE, NOSE, LIPS])
_ANCHOR_SIZES = np.array([len(group) for group in (LEFT_EYE, RIGHT_EYE, NOSE, LIPS)])
_ANCHOR_STARTS = _ANCHOR_SIZES.cumsum() - _ANCHOR_SIZES
_CANVAS_WIDTH_OF_CROP = 96
SMOOTHING_RADIUS = 6


@dataclass(frozen=True)
class MouthPatch:
    """What is kept of a frame until its neighbours are known: the mouth's surroundings, not the picture."""

    anchors: np.ndarray  # (4,) complex: eye, eye, nose, mouth, in picture pixels
    lips: np.ndarray  # (40,) complex, in picture pixels
    pixels: Pixels
    patch_origin: complex  # the picture position of the patch's first pixel
    patch_step: int  # picture pixels per patch pixel
    mouth_in_frame: bool


def cut_patch(picture: Pixels, face: Face, spec: CropSpec, blue_first: bool) -> MouthPatch:
    marks = face.points[_ANCHOR_POINTS].astype(float, copy=False)
    points, lips = marks.view(complex)[:, 0], marks[-len(LIPS) :]
    anchors = np.add.reduceat(points, _ANCHOR_STARTS) / _ANCHOR_SIZES
    height, width = picture.shape[:2]
    shrink = 1 / abs(_to_crop_scale(anchors, spec))
    step = max(int(shrink), 1)
    # Wide enough for any turn of the crop, and for what smoothing may shift it by.
    half = math.ceil(0.65 * math.hypot(spec.height, spec.width) * shrink / step) + 2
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


_DARK_PICTURE = 30
_FROZEN_AFTER = 2
_LONGEST_WAIT = 50
# No head comes nearer or turns by this share in one frame, so it is a cut or a change of size.
_CUT = 0.12
_FRAMES_AFTER_A_JUMP = 3
# A cover that comes and goes between two checks is too brief to hide a word.
_COVER_CHECK_EVERY = 3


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


@dataclass
class _Waiting:
    patch: MouthPatch | None
    problem: Problem | None
    new_face: bool = False
    change: Change = field(default_factory=Change)
    frozen_for: int = 0
    """Of a long freeze that ends with this frame."""
    shot: int = 0
    repeats: int = 0
    ready: MouthFrame | None = None
    """Where there is nothing to steady."""


class MouthCropper:
    """Faces in, checked mouth crops out, a few ticks later: each crop is steadied by its neighbours."""

    def __init__(self, spec: CropSpec) -> None:
        self._spec = spec
        self._past: deque[_Waiting] = deque(maxlen=SMOOTHING_RADIUS)
        self._waiting: deque[_Waiting] = deque()
        self._last: tuple[Pixels, MouthPatch] | None = None
        self._shot = self._frozen_for = self._readable_for = 0
        self._beside: Region | None = None
        self.recent: deque[MouthFrame] = deque(maxlen=FPS)

    def push(self, step: TrackedFrame) -> list[MouthFrame]:
        waiting, self._beside = self._waiting, step.beside
        if step.chose_again:
            for one in waiting:
                one.patch, one.problem = None, Problem.NO_FACE
        waiting.append(self._cut_patch(step))
        self._note_repeats(step.repeats)
        mouth_frames = []
        # The first faces wait until the tracker has had its second look.
        while len(waiting) > SMOOTHING_RADIUS and (
            step.choice_is_final or waiting[0].patch is None or len(waiting) > _LONGEST_WAIT
        ):
            mouth_frames.append(self._crop(0))
            self._past.append(waiting.popleft())
        self.recent += mouth_frames
        return mouth_frames

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def peek(self) -> list[MouthFrame]:
        """The ticks that still wait, as they would come out if nothing followed."""
        return list(map(self._crop, range(len(self._waiting))))

    def flush(self) -> list[MouthFrame]:
        mouth_frames = self.peek()
        self._past.extend(self._waiting)
        self._waiting.clear()
        return mouth_frames

    rest = flush

    def _cut_patch(self, step: TrackedFrame) -> _Waiting:
        picture = step.frame.picture
        if step.repeats > _FROZEN_AFTER:
            return _Waiting(None, Problem.NO_FRAMES)
        if step.is_crop:
            mouth = as_mouth(picture, self._spec, step.blue_first)
            return _Waiting(None, None, ready=MouthFrame(mouth, Problem.TOO_DARK if is_dark(mouth) else None))
        if step.face is None:
            sparse = max(max(picture.shape) // 48, 1)
            dark = np.percentile(picture[::sparse, ::sparse], 99) < _DARK_PICTURE
            unseen = Problem.NO_WHOLE_FACE if may_be_a_crop(picture) else Problem.NO_FACE
            return _Waiting(None, Problem.NO_LIGHT if dark else unseen)
        patch, change = cut_patch(picture, step.face, self._spec, step.blue_first), Change()
        if self._last is not None:
            eyes, earlier_eyes = (complex(one.anchors[1] - one.anchors[0]) for one in (patch, self._last[1]))
            self._shot += step.new_face or abs(eyes - earlier_eyes) > _CUT * abs(earlier_eyes)
            if not step.repeats:
                change = change_between(self._last[0], picture, complex(patch.anchors[3]), 0.6 * abs(eyes))
        self._last = picture, patch
        return _Waiting(
            patch, None, new_face=step.new_face, change=change, shot=self._shot, repeats=step.repeats
        )

    def _note_repeats(self, by_timestamps: int) -> None:
        newest, *earlier = reversed(self._waiting)
        missing = [newest, *earlier][:by_timestamps] if by_timestamps == _FROZEN_AFTER else []
        if newest.change.frozen:
            self._frozen_for += 1
        elif not by_timestamps:
            if self._frozen_for > SMOOTHING_RADIUS:
                newest.frozen_for = self._frozen_for
            elif self._frozen_for >= FEWEST_FROZEN and is_jump(newest.change):
                missing = earlier[: self._frozen_for]
            self._frozen_for = 0
        for one in missing:
            one.problem = Problem.NO_FRAMES

    def _crop(self, index: int) -> MouthFrame:
        current = self._waiting[index]
        if current.patch is None:
            return current.ready or MouthFrame(None, current.problem)
        near = [*self._past, *islice(self._waiting, index + SMOOTHING_RADIUS + 1)]
        near = near[max(len(self._past) + index - SMOOTHING_RADIUS, 0) :]
        patches = [one.patch for one in near if one.patch is not None and one.shot == current.shot]
        mouth = crop_mouth(current.patch, patches, self._spec)
        mouth = replace(mouth, is_new=False) if current.change.frozen or current.repeats else mouth
        problem = current.problem or find_problem(mouth, self._readable_for % _COVER_CHECK_EVERY == 0)
        self._readable_for = 0 if problem else self._readable_for + 1
        following = [one.change for one in islice(self._waiting, index + 1, index + 1 + _FRAMES_AFTER_A_JUMP)]
        if current.frozen_for and not current.new_face and is_jump(current.change, following):
            return MouthFrame(mouth, problem, after=Problem.NO_FRAMES, frozen_for=current.frozen_for)
        return MouthFrame(
            mouth, problem, after=Problem.NEW_FACE if current.new_face else None, beside=self._beside
        )

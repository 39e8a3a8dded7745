"""Follows one face through a clip: the largest at the start, and never one that was seen beside it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_detector import Square, detect_faces, detect_far_faces, detect_near
from vsr_runtime.vision.face_mesh import REGION_MARGIN, Face, fit_mesh
from vsr_runtime.vision.identity import LEFT_AFTER, Bystanders
from vsr_runtime.vision.mouth_check import is_unlit

# Upright faces score 15 to 30, and a mesh forced upside down onto one mostly under 10.
_CONVINCING_PRESENCE = 15.0
_SETTLING_FITS = 3
_ANGLES = (0.0, math.pi / 2, -math.pi / 2, math.pi)
LEAP = 0.06
"""The mesh trails a face that moves by more than this share of its size in one frame, at either edge."""
_STILL_HEAD = 0.015
_CLEARLY_LARGER = 1.25
Detect = Callable[[Pixels, float], list[Square]]


class FaceTracker:
    """Give it a clip's pictures in order. One tracker serves one clip."""

    def __init__(self) -> None:
        self._last: Square | None = None
        self._face: Face | None = None
        self._picture: Pixels | None = None
        self._bystanders, self.convinced = Bystanders(), False
        self._lost_for = self._failed_searches = 0
        self.blue_first = False
        """Whether the face looks as it does in BGR order. The mesh needs skin to be red."""

    def track(self, picture: Pixels, faces: Sequence[Face] | None = None) -> Face | None:
        """Given the `faces` that an app found, it only chooses among them."""
        last = self._rescaled(picture)
        if faces is not None:
            found = {one.region: one for one in faces}
            if face := next(map(found.pop, self._candidates(list(found), last)), None):
                self._bystanders = Bystanders(list(found))
        elif last is None or self._lost_for > LEFT_AFTER:
            face = self._first_face(picture)
        elif (face := self._followed(picture, last)) is None:
            if is_unlit(picture):  # the speaker is taken to be where they were when the light returns
                self._face = None
                return None
            face = self._found_again(picture, last)
        self._face, self._lost_for = face, 0 if face else self._lost_for + 1
        if face is not None:
            self._last, self._picture, self._failed_searches = face.region, picture, 0
            if not self.convinced:  # what was taken for a face so far may have been decoding noise
                self.blue_first = _looks_blue(picture, face.region)
                self.convinced = face.presence > _CONVINCING_PRESENCE
        return face

    def interpolate(self, picture: Pixels, frames: int) -> list[Face] | None:
        """The faces of the next few frames from the last one's picture alone, if the head has kept still.

        A crop follows the head, which moves far more slowly than the lips.
        """
        before = self._face
        if before is None or self._picture is None or picture.shape != self._picture.shape:
            return None
        face, last = fit_mesh(picture, before.region, self.blue_first), before.region
        has_moved = face.region.distance_to(last) > _STILL_HEAD * last.side or _is_resized(before, last, face)
        if face.presence <= 0 or has_moved:
            return None
        self._face, self._last, self._picture = face, face.region, picture
        step = (face.points - before.points) / frames
        return [*(Face(before.points + at * step, face.presence) for at in range(1, frames)), face]

    def look_again(self, picture: Pixels) -> tuple[Square | None, bool]:
        """The largest face that is not chosen, and whether it was until now.

        A first frame may show a bystander and miss the speaker.
        """
        last = self._rescaled(picture)
        if last is None or not (others := faces_beside(picture, last)):
            return None, False
        if (other := _region(others[0])).side > last.side:
            face = self._settle(picture, other)
            if face.presence > 0 and face.region.side > _CLEARLY_LARGER * last.side:
                self._last, self._lost_for = face.region, 0
                return last, True
        return other, False

    def _candidates(self, boxes: Sequence[Square], last: Square | None) -> list[Square]:
        """Those that may be the speaker's, likeliest first."""
        free = self._bystanders.others_among(boxes, self._lost_for)
        if last is None:
            return sorted(free, key=lambda box: -box.side)
        # After a bump of the camera or a cut, the speaker may be anywhere. One who is hidden is awaited.
        return sorted(
            filter(last.overlaps, free) if 0 < self._lost_for <= FPS else free, key=last.distance_to
        )

    def _followed(self, picture: Pixels, last: Square) -> Face | None:
        if self._lost_for:
            return None
        face = fit_mesh(picture, last, self.blue_first)
        if face.presence > 0 and self._face and _is_resized(self._face, last, face):
            # After a cut, the mesh alone would take many frames to find the new size.
            return self._found_again(picture, last) or face
        if face.presence > 0 and face.region.distance_to(last) > LEAP * last.side:
            face = self._settle(picture, face.region)
        return face if face.presence > 0 else None

    def _found_again(self, picture: Pixels, last: Square) -> Face | None:
        if not self._lost_for and self._picture is not None:
            # Looking for the others only now, in the last picture of the speaker, keeps tracking cheap.
            self._bystanders = Bystanders(faces_beside(self._picture, last))
        near = detect_near(picture, last)
        found = near + [box for box in detect_faces(picture, last.angle) if not any(map(box.overlaps, near))]
        return _first_present(self._settle(picture, _region(box)) for box in self._candidates(found, last))

    def _rescaled(self, picture: Pixels) -> Square | None:
        """A call's resolution changes in mid-sentence, and the speaker stays where they were."""
        if self._last is not None and self._picture is not None and picture.shape != self._picture.shape:
            (height, width), (old_height, old_width) = picture.shape[:2], self._picture.shape[:2]
            self._last = self._last.scaled(width / old_width, height / old_height)
            self._picture = cv2.resize(self._picture, (width, height))
        return self._last

    def _first_face(self, picture: Pixels) -> Face | None:
        """A camera may face an empty room for hours, so the search slows down as it keeps failing."""
        if np.ptp(picture[::8, ::8]) < 8:  # a camera that is still warming up
            return None
        failed, self._failed_searches = self._failed_searches, self._failed_searches + 1
        if failed % FPS:
            return (
                self._search(picture, detect_faces, _ANGLES[:1]) if failed < FPS or failed % 3 == 0 else None
            )
        angles = _ANGLES if failed < LEFT_AFTER else (_ANGLES[failed // FPS % len(_ANGLES)],)
        return self._search(picture, detect_faces, angles) or self._search(picture, detect_far_faces, angles)

    def _search(self, picture: Pixels, detect: Detect, angles: Sequence[float]) -> Face | None:
        best: Face | None = None
        for angle in angles:
            boxes = self._candidates(detect(picture, angle), None)
            face = _first_present(self._either_way_up(picture, _region(box)) for box in boxes)
            best = face if face and (best is None or face.presence > best.presence) else best
            if best is not None and best.presence > _CONVINCING_PRESENCE:
                break
        self.convinced &= best is None
        return best

    def _either_way_up(self, picture: Pixels, region: Square) -> Face:
        # The detector also fires on an upside-down face, and the mesh then takes the eyes for a mouth.
        self.blue_first = _looks_blue(picture, region)
        face = self._settle(picture, region)
        if face.presence > _CONVINCING_PRESENCE:
            return face
        flipped = self._settle(picture, replace(region, angle=region.angle + math.pi))
        return max(face, flipped, key=lambda one: one.presence)

    def _settle(self, picture: Pixels, region: Square) -> Face:
        for _ in range(_SETTLING_FITS):
            region = (face := fit_mesh(picture, region, self.blue_first)).region
        return face


def _region(box: Square) -> Square:
    return replace(box, side=box.side * REGION_MARGIN)


def _first_present(faces: Iterable[Face]) -> Face | None:
    return next((face for face in faces if face.presence > 0), None)


def faces_beside(picture: Pixels, region: Square) -> list[Square]:
    """Largest first."""
    return [box for box in detect_faces(picture, region.angle) if box.distance_to(region) >= region.side / 3]


def _is_resized(before: Face, last: Square, face: Face) -> bool:
    """`last` is where `before` lies in this picture, which may have another resolution."""
    return abs(face.eye_span * before.region.side / (before.eye_span * last.side) - 1) > 2 * LEAP


def _looks_blue(picture: Pixels, region: Square) -> bool:
    # Skin of every tone reflects more red than blue.
    middle = replace(region, side=region.side / 3).view(picture, 16)
    return bool(middle[..., 2].mean() > middle[..., 0].mean())


def start_face_models() -> None:
    blank = np.zeros((64, 64, 3), np.uint8)
    detect_faces(blank)
    fit_mesh(blank, Square(32, 32, 64))

"""Follows one face through a clip: the largest at the start, and never one that was seen beside it."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_detector import (
    Detection,
    Square,
    detect_distant_faces,
    detect_faces,
    detect_near,
)
from vsr_runtime.vision.face_mesh import REGION_MARGIN, Face, fit_mesh
from vsr_runtime.vision.identity import AWAITED_FOR, Bystanders, Likeness, is_same_face, likeness_of

# Upright faces score 15 to 30, and a mesh forced upside down onto one mostly under 10.
_CONVINCING_PRESENCE, _CERTAIN_PRESENCE = 12.0, 18.0
_SETTLING_FITS = 3
_ANGLES = (0.0, math.pi / 2, -math.pi / 2, math.pi)
_FRAMES_BETWEEN_WIDE_SEARCHES = 25
_FULL_SEARCHES = 3
# The mesh trails a face that moves more than this share of its region in one frame.
_JUMP = 0.06
_STILL_HEAD = 0.015
# The speaker may be missed in a first frame that shows a bystander, so the choice is made twice.
_SECOND_LOOK_AFTER = 6
_CLEARLY_LARGER = 1.25
_LEFT_AFTER = 3 * FPS
"""By now the speaker has left, and whoever comes may be anywhere and any way up."""


class FaceTracker:
    """Give it a clip's pictures in order. One tracker serves one clip."""

    def __init__(self) -> None:
        self._last: Square | None = None
        self._face: Face | None = None
        self._lost_for = 0
        self._since_found = 0
        self._convinced = False
        self._picture: Pixels | None = None
        self._likeness: Likeness | None = None
        self._bystanders = Bystanders()
        self._failed_searches = 0
        self.new_face = False
        """The face just given is not the one that was given before it."""
        self.blue_first = False
        """Whether the face looks as it does in BGR order. The mesh needs skin to be red."""
        self.chose_again = False
        """The second look found a larger face, so the faces given before it were someone else's."""
        self.other: Square | None = None
        """Where the second look saw the largest face that was not chosen."""

    @property
    def choice_is_final(self) -> bool:
        return self._since_found > _SECOND_LOOK_AFTER

    def track(self, picture: Pixels) -> Face | None:
        last = self._last
        if last is None:
            face = self._first_face(picture)
        elif self._since_found == _SECOND_LOOK_AFTER and (face := self._larger_face(picture, last)):
            self._likeness = None
        else:
            last = self._last = self._rescaled(last, picture)
            face = self._same_face(picture, last)
        self._face, self.new_face = face, False
        self._lost_for = self._lost_for + 1 if face is None else 0
        if face is not None:
            region = face.region()
            earlier, self._likeness = self._likeness, likeness_of(picture, face)
            if last is not None and earlier is not None and self._convinced:
                self.new_face = not is_same_face(earlier, self._likeness, region.overlaps(last))
            self._last, self._picture, self._failed_searches = region, picture, 0
            self._convinced &= not self.new_face
            if not self._convinced:  # what was taken for a face so far may have been decoding noise
                self.blue_first = looks_blue(picture, region)
                self._convinced = face.presence > _CONVINCING_PRESENCE
        self._since_found += self._last is not None
        return face

    def interpolate(self, picture: Pixels, frames: int) -> list[Face] | None:
        """The faces of the next few frames from the last one's picture alone, if the head has kept still.

        A crop follows the head, which moves far more slowly than the lips.
        """
        before, last = self._face, self._last
        if before is None or last is None or not self.choice_is_final:
            return None
        face = fit_mesh(picture, last, self.blue_first)
        region = face.region()
        if face.presence <= 0 or region.distance_to(last) > _STILL_HEAD * last.side:
            return None
        likeness = likeness_of(picture, face)
        if self._likeness is None or not is_same_face(self._likeness, likeness, in_place=True):
            return None
        self._face, self._last, self._since_found = face, region, self._since_found + frames
        self._picture, self._likeness, self.new_face = picture, likeness, False
        shares = (step / frames for step in range(1, frames + 1))
        return [
            Face(before.points + share * (face.points - before.points), face.presence) for share in shares
        ]

    def _larger_face(self, picture: Pixels, last: Square) -> Face | None:
        others = faces_beside(picture, last)
        self.other = _region(others[0]) if others else None
        if others and _region(others[0]).side > last.side:
            face = self._settle(picture, _region(others[0]))
            if face.presence > 0 and face.region().side > _CLEARLY_LARGER * last.side:
                self.chose_again, self.other = True, last
                return face
        return None

    def _same_face(self, picture: Pixels, last: Square) -> Face | None:
        if not self._lost_for:
            face = fit_mesh(picture, last, self.blue_first)
            if face.presence > 0 and _has_jumped(last, face.region()):
                face = self._settle(picture, face.region())
            if face.presence > 0:
                return face
            # Looking for the others only now, in the last picture of the speaker, keeps tracking cheap.
            assert self._picture is not None
            self._bystanders = Bystanders([one.box for one in faces_beside(self._picture, last)])
        if self._lost_for > _LEFT_AFTER:
            return self._first_face(picture)
        near = detect_near(picture, last)
        anywhere = [
            one for one in detect_faces(picture, last.angle) if not any(one.box.overlaps(n.box) for n in near)
        ]
        # After a bump of the camera or a cut, the speaker may be anywhere.
        for found in self._no_bystanders(near + anywhere):
            if found in near or not self._lost_for or self._lost_for > AWAITED_FOR:
                face = self._settle(picture, _region(found))
                if face.presence > 0:
                    return face
        return None

    def _no_bystanders(self, found: list[Detection]) -> list[Detection]:
        return [
            found[index]
            for index in self._bystanders.others_among([one.box for one in found], self._lost_for)
        ]

    def _rescaled(self, last: Square, picture: Pixels) -> Square:
        """A call's resolution changes in mid-sentence, and the speaker stays where they were."""
        assert self._picture is not None
        if picture.shape == self._picture.shape:
            return last
        (height, width), (old_height, old_width) = picture.shape[:2], self._picture.shape[:2]
        self._picture = cv2.resize(self._picture, (width, height))
        across, down = width / old_width, height / old_height
        return Square(last.x * across, last.y * down, last.side * min(across, down), last.angle)

    def _first_face(self, picture: Pixels) -> Face | None:
        if np.ptp(picture[::8, ::8]) < 8:  # a camera that is still warming up
            return None
        rounds, since_wide = divmod(self._failed_searches, _FRAMES_BETWEEN_WIDE_SEARCHES)
        if since_wide == 0:
            # A camera may face an empty room for hours, so later searches take turns with the angles.
            angles = _ANGLES if rounds < _FULL_SEARCHES else (_ANGLES[rounds % len(_ANGLES)],)
            face = self._search(picture, detect_faces, angles) or self._search(
                picture, detect_distant_faces, angles
            )
        else:
            due = self._failed_searches < _FRAMES_BETWEEN_WIDE_SEARCHES or self._failed_searches % 3 == 0
            face = self._search(picture, detect_faces, _ANGLES[:1]) if due else None
        self._failed_searches += 1
        return face

    def _search(
        self, picture: Pixels, detect: Callable[[Pixels, float], list[Detection]], angles: tuple[float, ...]
    ) -> Face | None:
        best: Face | None = None
        for angle in angles:
            for found in self._no_bystanders(detect(picture, angle)):
                face = self._either_way_up(picture, found)
                if face.presence > 0:
                    if best is None or face.presence > best.presence:
                        best = face
                    break
            if best is not None and best.presence > _CONVINCING_PRESENCE:
                break
        if best is not None:
            self.blue_first = looks_blue(picture, best.region())
        return best

    def _either_way_up(self, picture: Pixels, found: Detection) -> Face:
        # The detector also fires on an upside-down face, and the mesh then takes the eyes for a mouth.
        region = _region(found)
        self.blue_first = looks_blue(picture, region)
        face = self._settle(picture, region)
        if face.presence > _CERTAIN_PRESENCE:
            return face
        flipped = self._settle(picture, Square(region.x, region.y, region.side, region.angle + math.pi))
        return max(face, flipped, key=lambda one: one.presence)

    def _settle(self, picture: Pixels, region: Square) -> Face:
        face = fit_mesh(picture, region, self.blue_first)
        for _ in range(_SETTLING_FITS - 1):
            face = fit_mesh(picture, face.region(), self.blue_first)
        return face


def _region(found: Detection) -> Square:
    return Square(found.box.x, found.box.y, found.box.side * REGION_MARGIN, found.box.angle)


def faces_beside(picture: Pixels, region: Square) -> list[Detection]:
    """Largest first."""
    return [
        one for one in detect_faces(picture, region.angle) if one.box.distance_to(region) >= region.side / 3
    ]


def _has_jumped(before: Square, after: Square) -> bool:
    return after.distance_to(before) > _JUMP * before.side


def looks_blue(picture: Pixels, region: Square) -> bool:
    # Skin of every tone reflects more red than blue.
    middle = Square(region.x, region.y, region.side / 3, region.angle).view(picture, 16)
    return bool(middle[..., 2].mean() > middle[..., 0].mean())


def start_face_models() -> None:
    blank = np.zeros((64, 64, 3), np.uint8)
    detect_faces(blank)
    fit_mesh(blank, Square(32, 32, 64))

"""Follows one face through a clip: the largest at the start, and never another."""

import math
from collections.abc import Callable

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.vision.face_detector import (
    Detection,
    Square,
    detect_distant_faces,
    detect_faces,
    detect_near,
    has_size_of,
)
from vsr_runtime.vision.face_mesh import REGION_MARGIN, Face, fit_mesh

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


class FaceTracker:
    """Give it a clip's pictures in order. One tracker serves one clip."""

    def __init__(self) -> None:
        self._last: Square | None = None
        self._face: Face | None = None
        self._lost_for = 0
        self._since_found = 0
        self._convinced = False
        self._alone = True
        self._failed_searches = 0
        self.blue_first = False
        """Whether the face looks as it does in BGR order. The mesh needs skin to be red."""
        self.chose_again = False
        """The second look found a larger face, so the faces given before it were someone else's."""

    @property
    def choice_is_final(self) -> bool:
        return self._since_found > _SECOND_LOOK_AFTER

    @property
    def lost_for(self) -> int:
        return self._lost_for if self._last else 0

    def track(self, picture: Pixels) -> Face | None:
        if self._last is None:
            face = self._first_face(picture)
        else:
            larger = (
                self._larger_face(picture, self._last) if self._since_found == _SECOND_LOOK_AFTER else None
            )
            face = larger or self._same_face(picture, self._last)
        self._face = face
        self._lost_for = self._lost_for + 1 if face is None else 0
        if face is not None:
            self._last = face.region()
            if not self._convinced:  # what was taken for a face so far may have been decoding noise
                self.blue_first = looks_blue(picture, self._last)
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
        if face.presence <= 0 or math.dist((last.x, last.y), (region.x, region.y)) > _STILL_HEAD * last.side:
            return None
        self._face, self._last, self._since_found = face, region, self._since_found + frames
        shares = (step / frames for step in range(1, frames + 1))
        return [
            Face(before.points + share * (face.points - before.points), face.presence) for share in shares
        ]

    def _larger_face(self, picture: Pixels, last: Square) -> Face | None:
        others = [found for found in detect_faces(picture, last.angle) if not _is_inside(found, last)]
        self._alone = not others
        if others and _region(others[0]).side > last.side:
            face = self._settle(picture, _region(others[0]))
            if face.presence > 0 and face.region().side > _CLEARLY_LARGER * last.side:
                self.chose_again = True
                return face
        return None

    def _same_face(self, picture: Pixels, last: Square) -> Face | None:
        if not self._lost_for:
            face = fit_mesh(picture, last, self.blue_first)
            if face.presence > 0 and _has_jumped(last, face.region()):
                face = self._settle(picture, face.region())
            if face.presence > 0:
                return face
        candidates = detect_near(picture, last)
        if not candidates and self._alone and self._lost_for < _FRAMES_BETWEEN_WIDE_SEARCHES:
            # After a bump of the camera, the only face before is the only face after.
            anywhere = detect_faces(picture, last.angle)
            candidates = [one for one in anywhere if len(anywhere) == 1 and has_size_of(one, last)]
        for found in candidates:
            face = self._settle(picture, _region(found))
            if face.presence > 0:
                return face
        return None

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
            for found in detect(picture, angle):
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


def _is_inside(found: Detection, region: Square) -> bool:
    return math.dist((found.box.x, found.box.y), (region.x, region.y)) < region.side / 3


def _has_jumped(before: Square, after: Square) -> bool:
    return math.dist((before.x, before.y), (after.x, after.y)) > _JUMP * before.side


def looks_blue(picture: Pixels, region: Square) -> bool:
    # Skin of every tone reflects more red than blue.
    middle = Square(region.x, region.y, region.side / 3, region.angle).view(picture, 16)
    return bool(middle[..., 2].mean() > middle[..., 0].mean())


def start_face_models() -> None:
    blank = np.zeros((64, 64, 3), np.uint8)
    detect_faces(blank)
    fit_mesh(blank, Square(32, 32, 64))

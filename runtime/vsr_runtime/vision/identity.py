"""Whose face this is, as far as places and a rough likeness can tell. Nobody is recognised."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_detector import Square
from vsr_runtime.vision.face_mesh import LEFT_EYE, RIGHT_EYE, Face

# One face is 0.04 from itself a frame later, and up to 0.45 in poor video. Two people are 0.75 apart
# typically.
_SAME_IN_PLACE, _SAME_ELSEWHERE = 0.55, 0.3
# A lamp can change the tint at once, so that alone never makes a face in its place another.
_TINT_WEIGHT, _MOST_FOR_TINT = 4.0, 0.3
_NOSE_BASE, _FINEST = 2, 4
_EYE_ROWS, _NOSE_ROWS = (3, 17), (15, 26)
_ALIGNED = np.array([[16, 24], [48, 24], [32, 48]], np.float32)
_FORGOTTEN_AFTER = 3 * FPS
AWAITED_FOR = FPS
"""For this long, a speaker who is hidden is looked for only where they were."""


@dataclass(frozen=True)
class Likeness:
    """Of the upper face, which speech barely changes."""

    detail: Floats
    tint: Floats


def likeness_of(picture: Pixels, face: Face) -> Likeness:
    marks = np.array(
        [face.points[RIGHT_EYE].mean(axis=0), face.points[LEFT_EYE].mean(axis=0), face.points[_NOSE_BASE]]
    )
    warp = cv2.getAffineTransform(marks.astype(np.float32), _ALIGNED)
    # Near the picture's own scale, or fine detail would alias into a new face at each frame.
    fine = int(np.clip(np.linalg.norm(marks[0] - marks[1]) / 32, 1, _FINEST))
    aligned = cv2.warpAffine(picture, warp * fine, (64 * fine, 56 * fine), borderMode=cv2.BORDER_REPLICATE)
    view = cv2.resize(aligned, (32, 28), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey, tint = view[..., 1], np.log1p(view[12:24, 8:24].mean(axis=(0, 1)))
    return Likeness(grey - cv2.GaussianBlur(grey, (0, 0), 1.5), tint - tint.mean())


def is_same_face(before: Likeness, after: Likeness, in_place: bool) -> bool:
    # A blink changes the eyes and a hand the nose, so either will do. The mesh jitters by a pixel.
    alike = max(
        cv2.matchTemplate(
            after.detail[top - 1 : end + 1, 4:28], before.detail[top:end, 5:27], cv2.TM_CCOEFF_NORMED
        ).max()
        for top, end in (_EYE_ROWS, _NOSE_ROWS)
    )
    tint = min(_TINT_WEIGHT * float(np.abs(after.tint - before.tint).sum()), _MOST_FOR_TINT)
    return bool(1 - alike + tint < (_SAME_IN_PLACE if in_place else _SAME_ELSEWHERE))


class Bystanders:
    """The faces that were seen beside the user's, followed for as long as the user's is lost."""

    def __init__(self, regions: Sequence[Square] = ()) -> None:
        self._last_seen = dict.fromkeys(regions, 0)

    def others_among(self, regions: Sequence[Square], lost_for: int) -> list[int]:
        """The indices of the faces that are no bystander's."""
        known = {one: at for one, at in self._last_seen.items() if lost_for - at <= _FORGOTTEN_AFTER}
        free, followed = list(range(len(regions))), {}
        for last, seen_at in known.items():
            near = [index for index in free if regions[index].overlaps(last)]
            if near:
                nearest = min(near, key=lambda i: regions[i].distance_to(last))
                free.remove(nearest)
                followed[regions[nearest]] = lost_for
            else:
                followed[last] = seen_at
        self._last_seen = followed
        return free

"""Whose face this is, as far as places and a rough likeness can tell. Nobody is recognised."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product, starmap

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.face_detector import Square
from vsr_runtime.vision.face_mesh import LEFT_EYE, NOSE, RIGHT_EYE, Face

# A face is about 0.1 from itself a few frames later, and two people are typically 0.75 apart.
_NEW_IN_PLACE = 0.5
# A lamp can change the tint at once, so that alone never makes a face in its place another.
_TINT_WEIGHT, _MOST_FOR_TINT = 4.0, 0.3
_FINEST = 4
_EYE_ROWS, _NOSE_ROWS = (3, 17), (15, 26)
_ALIGNED = np.array([[16, 24], [48, 24], [32, 48]], np.float32)
LEFT_AFTER = 3 * FPS
"""A face that has not been seen for this long has left."""


@dataclass(frozen=True)
class Likeness:
    """Of the upper face, which speech barely changes."""

    detail: Floats
    tint: Floats
    place: Square
    """In widths of the picture."""


def likeness_of(picture: Pixels, face: Face) -> Likeness:
    marks = np.array(
        [face.points[RIGHT_EYE].mean(axis=0), face.points[LEFT_EYE].mean(axis=0), face.points[NOSE[2]]]
    )
    warp = cv2.getAffineTransform(marks.astype(np.float32), _ALIGNED)
    # Near the picture's own scale, or fine detail would alias into a new face at each frame.
    fine = min(max(int(math.dist(marks[0], marks[1]) / 32), 1), _FINEST)
    aligned = cv2.warpAffine(picture, warp * fine, (64 * fine, 56 * fine), borderMode=cv2.BORDER_REPLICATE)
    view = cv2.resize(aligned, (32, 28), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey, tint = view[..., 1], np.log1p(cv2.mean(view[12:24, 8:24])[:3])
    place = face.region.scaled(1 / picture.shape[1], 1 / picture.shape[1])
    return Likeness(grey - cv2.GaussianBlur(grey, (0, 0), 1.5), tint - tint.mean(), place)


def is_new_face(before: Sequence[Likeness], after: Sequence[Likeness]) -> bool:
    """A change-point test: the two sides must differ by more than the picture's noise makes either vary."""
    if len(before) < 2:
        return False
    limit = _NEW_IN_PLACE if after[0].place.overlaps(before[-1].place) else _NEW_IN_PLACE / 2
    if _distance(before[-1], after[0]) < limit:
        return False
    noise = max(min(starmap(_distance, pairwise(side)), default=0) for side in (before, after))
    return min(starmap(_distance, product(before, after))) > limit + noise


def _distance(before: Likeness, after: Likeness) -> float:
    # A blink changes the eyes and a hand the nose, so either will do. The mesh jitters by a pixel.
    alike = max(
        cv2.matchTemplate(
            after.detail[top - 1 : end + 1, 4:28], before.detail[top:end, 5:27], cv2.TM_CCOEFF_NORMED
        ).max()
        for top, end in (_EYE_ROWS, _NOSE_ROWS)
    )
    return float(1 - alike + min(_TINT_WEIGHT * np.abs(after.tint - before.tint).sum(), _MOST_FOR_TINT))


class Bystanders:
    """The faces that were seen beside the user's, followed for as long as the user's is lost."""

    def __init__(self, regions: Sequence[Square] = ()) -> None:
        self._last_seen = dict.fromkeys(regions, 0)

    def others_among(self, regions: Sequence[Square], lost_for: int) -> list[Square]:
        """The faces that are no bystander's."""
        free, followed = list(regions), {}
        for last, seen_at in self._last_seen.items():
            if lost_for - seen_at > LEFT_AFTER:
                continue
            if nearest := min(filter(last.overlaps, free), key=last.distance_to, default=None):
                free.remove(nearest)
            followed[nearest or last] = lost_for if nearest else seen_at
        self._last_seen = followed
        return free

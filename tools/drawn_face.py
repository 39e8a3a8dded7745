"""Draws a face whose mouth takes a given shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from vsr_runtime.arrays import Floats, Pixels

SIZE = 288
_FINE = 3  # drawn larger, then shrunk, for smooth edges
# Positions are on the cropper's 256x256 canvas, so that measured lips fit as they are.
_SCALE = _FINE * SIZE / 256
_MOUTH = np.array([129.3, 157.8])
_SKIN, _SHADE, _LIP = (214, 165, 132), (178, 126, 98), (176, 96, 92)
_HAIR, _SHIRT, _WALL = (66, 44, 34), (52, 84, 120), (196, 210, 200)
_THROAT, _TEETH = np.array([58, 22, 26]), np.array([236, 230, 218])
_BACKGROUND = np.full((SIZE * _FINE, SIZE * _FINE, 3), _WALL, np.uint8)
_Colour = tuple[int, int, int]


@dataclass(frozen=True)
class MouthShape:
    lips: Floats  # (40, 2) from the mouth's middle: the outer contour, then the inner
    brightness: Floats  # from the top of the gap between the lips to its bottom: 0 is throat, 1 is teeth


def draw_face(mouth: MouthShape, sway: tuple[float, float], blink: bool) -> Pixels:
    lips = mouth.lips + _MOUTH
    jaw = float(lips[15, 1]) - 167
    picture = _BACKGROUND.copy()
    _oval(picture, (129, 275), (105, 55), _SHIRT)
    _oval(picture, (129, 200), (34, 38), _SHADE)
    _oval(picture, (129, 84), (67, 66), _HAIR)
    for side in (-1, 1):
        _oval(picture, (129 + side * 60, 108), (8, 16), _SHADE)
    _oval(picture, (129, 100), (59, 58), _SKIN)
    _oval(picture, (129, 122 + jaw / 2), (57, 76 + jaw / 2), _SKIN)
    _oval(picture, (120, 44), (48, 17), _HAIR)
    _shade(picture, lips)
    _eyes(picture, blink)
    for side in (-1, 1):
        _oval(picture, (129 + side * 7, 136), (3.6, 2), (104, 62, 50))
    _mouth(picture, lips, mouth.brightness)
    move = np.array([[1, 0, sway[0] * _SCALE], [0, 1, sway[1] * _SCALE]])
    moved = cv2.warpAffine(picture, move, picture.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(cv2.GaussianBlur(moved, (0, 0), 1.6), (SIZE, SIZE), interpolation=cv2.INTER_AREA)


def _shade(picture: Pixels, lips: Floats) -> None:
    """Soft shadows give the face the relief that the tracker looks for."""
    shadows = np.zeros(picture.shape[:2], np.uint8)
    for side, corner in ((-1, lips[0]), (1, lips[10])):
        _oval(shadows, (129 + side * 26, 91), (16, 8), (110,) * 3)
        _oval(shadows, (129 + side * 10, 122), (2.5, 15), (110,) * 3)
        _oval(shadows, (corner[0] + side, corner[1]), (3, 3), (170,) * 3)
    _oval(shadows, (129, 138), (14, 3.5), (200,) * 3)
    _oval(shadows, (lips[15, 0], lips[15, 1] + 3), (12, 3), (190,) * 3)
    darkness = cv2.cvtColor(cv2.GaussianBlur(shadows, (0, 0), 2.2 * _SCALE), cv2.COLOR_GRAY2RGB)
    picture -= cv2.multiply(picture, darkness, scale=0.35 / 255)


def _eyes(picture: Pixels, blink: bool) -> None:
    for x in (102, 156):
        _oval(picture, (x, 79), (15, 2.6), _HAIR)
        _oval(picture, (x, 93.4), (12, 1.2 if blink else 5.6), _HAIR)
        if not blink:
            _oval(picture, (x, 94.4), (11, 4.6), (238, 236, 232))
            _oval(picture, (x, 94), (4.8, 4.8), (84, 62, 40))
            _oval(picture, (x, 94), (2.2, 2.2), (16, 14, 14))


def _mouth(picture: Pixels, lips: Floats, brightness: Floats) -> None:
    outer, inner = (np.round(contour * _SCALE).astype(np.int32) for contour in (lips[:20], lips[20:]))
    cv2.fillPoly(picture, [outer], _LIP)
    cv2.fillPoly(picture, [np.concatenate([outer[:11], inner[10::-1]])], tuple(0.86 * part for part in _LIP))
    gap = np.zeros(picture.shape[:2], np.uint8)
    cv2.fillPoly(gap, [inner], (1,))
    cv2.polylines(gap, [inner], True, (1,), _FINE)
    rows, columns = np.nonzero(gap.view(bool))
    down = np.interp(
        rows, np.linspace(inner[5, 1], max(inner[15, 1], inner[5, 1] + 1), len(brightness)), brightness
    )
    from_middle = np.abs(2 * (columns - inner[0, 0]) / (inner[10, 0] - inner[0, 0]) - 1)
    lit = (down * np.clip(1.6 - 1.8 * from_middle, 0, 1))[:, None]
    picture[rows, columns] = _THROAT + lit * (_TEETH - _THROAT)


def _oval(picture: Pixels, centre: tuple[float, float], radii: tuple[float, float], colour: _Colour) -> None:
    box = ((centre[0] * _SCALE, centre[1] * _SCALE), (2 * radii[0] * _SCALE, 2 * radii[1] * _SCALE), 0.0)
    cv2.ellipse(picture, box, colour, -1)

"""Other skin, lips, facial hair, light and cameras."""

import cv2
import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.data.augment.face_map import ACROSS, DOWN, GAP, LOWER_LIP, MOUTH, SIDE, UPPER_LIP, laid_on
from vsr_train.data.augment.random_source import Dice
from vsr_train.data.augment.shape import BAND, HALF_MOUTH, Reshaped


def repaint(face: Reshaped, towards_another: Floats, dice: Dice) -> Floats:
    """Colour the face on its map, so that paint and hair move with the lips.

    `towards_another` is another speaker's portrait less this one's. With it, any face may say any word.
    """
    likeness = dice.rng.uniform(0.5, 1.2) if dice.chance(0.5) else 0
    gain = np.exp(_complexion(dice) + likeness * towards_another * (1 - GAP / 2))
    keep, hair = np.ones_like(gain), np.zeros_like(gain)
    if dice.chance(0.3):
        cover = _facial_hair(dice)
        strands = cv2.resize(dice.noise(SIDE // 4, SIDE // 2), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        shade = dice.rng.uniform(0.05, 0.3) if dice.rng.random() < 0.8 else dice.rng.uniform(0.5, 0.85)
        keep, hair = 1 - cover, cover * shade * (1 + dice.rng.uniform(0.05, 0.3) * strands)
    if dice.chance(0.2):  # some people show their teeth whenever their lips part
        cover = GAP * (BAND * dice.rng.uniform(1.4, 2) > DOWN) * dice.rng.uniform(0.2, 0.6)
        keep, hair = (
            keep * (1 - cover),
            hair * (1 - cover) + cover * face.views.mean() * dice.rng.uniform(1, 1.6),
        )
    painted: Floats = face.views * laid_on(face, gain * keep) + laid_on(face, hair)
    return painted


def refilm(views: Floats, dice: Dice) -> Floats:
    """Light, exposure, focus and sensor noise."""
    frames, height, width = views.shape
    views = np.maximum(views, 0.004) ** np.float32(dice.factor(0.55, 1.9))
    views = views * np.exp(dice.rng.uniform(0, 0.3) * dice.field(3, (height, width)))
    exposure = dice.factor(0.6, 1.35) * (dice.rng.uniform(0.15, 0.5) if dice.chance(0.12) else 1)
    views *= np.float32(exposure * 0.55 / views.mean())
    if dice.chance(0.45):
        tall = views.reshape(-1, width)
        soft = cv2.GaussianBlur(tall, (5, 5), dice.rng.uniform(0.5, 1.1)).reshape(views.shape)
        views += np.float32(1 if dice.rng.random() < 0.5 else -dice.rng.uniform(0.3, 1.5)) * (soft - views)
    if dice.chance(0.3):  # a slow shutter or slack lips, and their opposite
        views[1:-1] += np.float32(dice.rng.uniform(-0.15, 0.28)) * np.diff(views, n=2, axis=0)
    if dice.chance(0.5):
        views += np.float32(dice.rng.uniform(0, 0.11) ** 2) * dice.noise(frames, height, width)
    if dice.chance(0.25):
        top, left = dice.rng.integers(height), dice.rng.integers(width)
        patch = views[:, top : top + height // 4, left : left + width // 4]
        patch[:] = patch.mean(axis=0) if dice.rng.random() < 0.5 else patch.mean()
    if dice.chance(0.3):  # a bridged gap in tracking
        at = dice.rng.integers(frames)
        views[at : at + dice.rng.integers(2, 4)] = views[at]
    filmed: Floats = np.clip(views, 0, 1, out=views)
    return filmed


def _complexion(dice: Dice) -> Floats:
    """Log gains: on dark skin, lips may be lighter than the face, and teeth stand out."""
    lips = dice.offset(0.28) + 0.04 * dice.strength
    gap = dice.offset(0.25) + (dice.rng.uniform(0.2, 0.7) if dice.chance(0.2) else 0)
    blotches = dice.rng.uniform(0, 0.12) * dice.field(9, MOUTH.shape)
    freckles = dice.rng.uniform(0, 0.06) * dice.field(28, MOUTH.shape)
    upper, lower = lips + dice.offset(0.15), lips + dice.offset(0.15)
    gains: Floats = upper * UPPER_LIP + lower * LOWER_LIP + gap * GAP + blotches + freckles
    return gains


def _facial_hair(dice: Dice) -> Floats:
    uniform = dice.rng.uniform
    reach = np.clip((uniform(22, 32) - np.abs(ACROSS)) / 5, 0, 1)
    droop = (ACROSS / HALF_MOUTH) ** 2 * uniform(0, 4)
    moustache = reach * np.clip((DOWN + uniform(6, 12) - droop) / 3, 0, 1) * (DOWN < 1.5 * BAND)
    cheeks = np.clip((np.abs(ACROSS) - uniform(22, 30)) / 4, 0, 1) * np.clip(
        (DOWN + uniform(0, 20)) / 8, 0, 1
    )
    chin = np.clip((DOWN - 3 * BAND - uniform(0, 8)) / 4, 0, 1)
    style = dice.rng.integers(4)
    cover = (
        [moustache, np.maximum(moustache, chin * reach)][style] if style < 2 else moustache + cheeks + chin
    )
    bare = 1 - MOUTH * (1 - uniform(0, 0.6) * (DOWN < BAND / 2))
    hair: Floats = cv2.GaussianBlur(np.minimum(cover, 1) * bare, (0, 0), 0.8) * uniform(0.35, 0.95)
    return hair

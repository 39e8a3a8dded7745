"""Other skin, lips, facial hair, light and cameras."""

import cv2
import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.data.augment.face_map import ACROSS, DOWN, GAP, LOWER_LIP, MOUTH, SIDE, UPPER_LIP, laid_on
from vsr_train.data.augment.random_source import RandomSource
from vsr_train.data.augment.shape import BAND, HALF_MOUTH, Reshaped


def repaint(face: Reshaped, towards_another: Floats, random: RandomSource) -> Floats:
    """Colour the face on its map, so that paint and hair move with the lips.

    `towards_another` is another speaker's portrait less this one's. With it, any face may say any word.
    """
    likeness = random.rng.uniform(0.5, 1.2) if random.chance(0.5) else 0
    gain = np.exp(_complexion(random) + likeness * towards_another * (1 - GAP / 2))
    keep, hair = np.ones_like(gain), np.zeros_like(gain)
    if random.chance(0.3):
        cover = _facial_hair(random)
        strands = cv2.resize(random.noise(SIDE // 4, SIDE // 2), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        shade = random.rng.uniform(0.05, 0.3) if random.rng.random() < 0.8 else random.rng.uniform(0.5, 0.85)
        keep, hair = 1 - cover, cover * shade * (1 + random.rng.uniform(0.05, 0.3) * strands)
    if random.chance(0.2):  # some people show their teeth whenever their lips part
        cover = GAP * (BAND * random.rng.uniform(1.4, 2) > DOWN) * random.rng.uniform(0.2, 0.6)
        keep, hair = (
            keep * (1 - cover),
            hair * (1 - cover) + cover * face.views.mean() * random.rng.uniform(1, 1.6),
        )
    painted: Floats = face.views * laid_on(face, gain * keep) + laid_on(face, hair)
    return painted


def refilm(views: Floats, random: RandomSource) -> Floats:
    """Light, exposure, focus and sensor noise."""
    frames, height, width = views.shape
    views = np.maximum(views, 0.004) ** np.float32(random.factor(0.55, 1.9))
    views = views * np.exp(random.rng.uniform(0, 0.3) * random.field(3, (height, width)))
    exposure = random.factor(0.6, 1.35) * (random.rng.uniform(0.15, 0.5) if random.chance(0.12) else 1)
    views *= np.float32(exposure * 0.55 / views.mean())
    if random.chance(0.45):
        tall = views.reshape(-1, width)
        soft = cv2.GaussianBlur(tall, (5, 5), random.rng.uniform(0.5, 1.1)).reshape(views.shape)
        views += np.float32(1 if random.rng.random() < 0.5 else -random.rng.uniform(0.3, 1.5)) * (
            soft - views
        )
    if random.chance(0.3):  # a slow shutter or slack lips, and their opposite
        views[1:-1] += np.float32(random.rng.uniform(-0.15, 0.28)) * np.diff(views, n=2, axis=0)
    if random.chance(0.5):
        views += np.float32(random.rng.uniform(0, 0.11) ** 2) * random.noise(frames, height, width)
    if random.chance(0.25):
        top, left = random.rng.integers(height), random.rng.integers(width)
        patch = views[:, top : top + height // 4, left : left + width // 4]
        patch[:] = patch.mean(axis=0) if random.rng.random() < 0.5 else patch.mean()
    if random.chance(0.3):  # a bridged gap in tracking
        at = random.rng.integers(frames)
        views[at : at + random.rng.integers(2, 4)] = views[at]
    filmed: Floats = np.clip(views, 0, 1, out=views)
    return filmed


def _complexion(random: RandomSource) -> Floats:
    """Log gains: on dark skin, lips may be lighter than the face, and teeth stand out."""
    lips = random.offset(0.28) + 0.04 * random.strength
    gap = random.offset(0.25) + (random.rng.uniform(0.2, 0.7) if random.chance(0.2) else 0)
    blotches = random.rng.uniform(0, 0.12) * random.field(9, MOUTH.shape)
    freckles = random.rng.uniform(0, 0.06) * random.field(28, MOUTH.shape)
    upper, lower = lips + random.offset(0.15), lips + random.offset(0.15)
    gains: Floats = upper * UPPER_LIP + lower * LOWER_LIP + gap * GAP + blotches + freckles
    return gains


def _facial_hair(random: RandomSource) -> Floats:
    uniform = random.rng.uniform
    reach = np.clip((uniform(22, 32) - np.abs(ACROSS)) / 5, 0, 1)
    droop = (ACROSS / HALF_MOUTH) ** 2 * uniform(0, 4)
    moustache = reach * np.clip((DOWN + uniform(6, 12) - droop) / 3, 0, 1) * (DOWN < 1.5 * BAND)
    cheeks = np.clip((np.abs(ACROSS) - uniform(22, 30)) / 4, 0, 1) * np.clip(
        (DOWN + uniform(0, 20)) / 8, 0, 1
    )
    chin = np.clip((DOWN - 3 * BAND - uniform(0, 8)) / 4, 0, 1)
    style = random.rng.integers(4)
    cover = (
        [moustache, np.maximum(moustache, chin * reach)][style] if style < 2 else moustache + cheeks + chin
    )
    bare = 1 - MOUTH * (1 - uniform(0, 0.6) * (DOWN < BAND / 2))
    hair: Floats = cv2.GaussianBlur(np.minimum(cover, 1) * bare, (0, 0), 0.8) * uniform(0.35, 0.95)
    return hair

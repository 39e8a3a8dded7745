"""Tells a mouth that moves from one that does not, whatever the backbone would make of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.vision.lip_clip import LipClip

_SHORTEST_UTTERANCE_FRAMES = 4
# Sentences measure 0.28 and more; a still face that sways about 0.1.
_STILL_BELOW = 0.13
MOVEMENT_FRAMES, _MOVING_FROM = 10, 0.11
_SIDE = 32
_MOUTH = np.s_[..., 11:24, 8:24]


def is_still(clip: LipClip) -> bool:
    return len(clip) < _SHORTEST_UTTERANCE_FRAMES or lip_movement(clip.crops) < _STILL_BELOW


def is_moving(crops: Sequence[Pixels] | Pixels) -> bool:
    """In the last moment of these crops."""
    return len(crops) >= MOVEMENT_FRAMES and lip_movement(crops[-MOVEMENT_FRAMES:]) >= _MOVING_FROM


def lip_movement(crops: Sequence[Pixels] | Pixels) -> float:
    """How far the lips get from their usual look, as a share of that look's own contrast."""
    small = np.stack([cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for crop in crops])
    frames = (small if small.ndim == 3 else small.mean(axis=3)).astype(np.float32)
    frames = (frames[:-2] + frames[1:-1] + frames[2:]) / 3
    usual = np.median(frames, axis=0)
    changes = (frames - usual)[_MOUTH].reshape(len(frames), -1)
    # What a change of exposure or a wobble of the crop explains is not speech.
    down, across = np.gradient(usual)
    nuisances = np.stack([np.ones_like(usual), usual, down, across])[_MOUTH].reshape(4, -1).astype(float)
    # einsum, because a BLAS call leaves its threads spinning on the cores that the network needs next.
    inverse = np.linalg.pinv(np.einsum("ap,bp->ab", nuisances, nuisances))
    amounts = np.einsum("ab,bt->at", inverse, np.einsum("bp,tp->bt", nuisances, changes))
    unexplained = changes.T - np.einsum("ap,at->pt", nuisances, amounts)
    # Sensor noise is as strong in every frame, and speech is not.
    energy = (unexplained**2).mean(axis=0)
    return float(np.sqrt(energy.max() - energy.min()) / (usual[_MOUTH].std() + 1))

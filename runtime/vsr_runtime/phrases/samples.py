"""A span's features as a sample: small enough to store, and with the face's still look taken out."""

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.takes import LARGEST_VALUE, MOST_FRAMES, MOST_WIDTH, Sample
from vsr_runtime.vision.movement import LAG

# In deviations. Sixteen levels match as well as floats do.
_STEP = 0.4


def sample_of(features: Floats, moving: np.ndarray, network: str) -> Sample:
    """`moving` says of each frame whether the lips move. The rest around them would make all takes alike."""
    moves = np.flatnonzero(moving) if moving.any() else np.arange(len(moving))
    speech = _narrowed(features[max(moves[0] - LAG, 0) : max(moves[-1], 1)])
    frames = standardised(stretched(speech, min(len(speech), MOST_FRAMES)))
    return Sample(
        np.rint(frames / _STEP).clip(-LARGEST_VALUE, LARGEST_VALUE).astype(np.int8), len(speech), network
    )


def stretched(frames: np.ndarray, count: int) -> Floats:
    """Each new frame is a mean of those around its place, so that squeezing drops no movement."""
    places = np.linspace(0, len(frames) - 1, count)
    weights = (1 - np.abs(places[:, None] - np.arange(len(frames))) / max(len(frames) / count, 1)).clip(min=0)
    # einsum, because a BLAS call leaves its threads spinning.
    return np.asarray(
        np.einsum("ij,jf->if", (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32), frames)
    )


def standardised(frames: Floats) -> Floats:
    centred = frames - frames.mean(axis=0)
    return np.asarray(centred / (centred.std() + 1e-6))


def _narrowed(features: Floats) -> Floats:
    """A wide network's features are summed in groups, which keeps distances much as they were."""
    width = min(features.shape[1] + features.shape[1] % 2, MOST_WIDTH)
    padded = np.pad(features, [(0, 0), (0, -features.shape[1] % width)])
    return np.asarray(padded.reshape(len(features), -1, width).sum(axis=1))

"""A span's features as a sample that is small enough to store, and a sample as the matcher compares it."""

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.takes import LARGEST_VALUE, MOST_FRAMES, MOST_WIDTH, Sample

# These two are part of the stored format. The step is in standard deviations.
_STEP, _LEAD_FRAMES = 0.4, 2
_PLACES = np.arange(MOST_FRAMES)
_GAUSSIAN = np.exp(-0.5 * np.square((_PLACES[:, None] - _PLACES) / 5))
_HIGH_PASS = (np.eye(MOST_FRAMES) - 0.7 * _GAUSSIAN / _GAUSSIAN.sum(axis=1, keepdims=True)).astype(np.float32)
_DELTA_WEIGHT = 1.75


def sample_of(features: Floats, moving: np.ndarray, network: str) -> Sample:
    """Mean-normalised over time, and quantised to four bits. Resting frames would make all takes alike."""
    moves = np.flatnonzero(moving) if moving.any() else np.arange(len(moving))
    speech = _narrowed(features[max(moves[0] - _LEAD_FRAMES, 0) : max(moves[-1], 1)])
    count = min(len(speech), MOST_FRAMES)
    frames = _standardised(_resampler(np.linspace(0, len(speech) - 1, count), len(speech)), speech)
    levels = np.rint(frames / _STEP).clip(-LARGEST_VALUE, LARGEST_VALUE)
    return Sample(levels.astype(np.int8), len(speech), network)


def trajectory_of(frames: np.ndarray) -> Floats:
    """(MOST_FRAMES, 2 F): the frames with their deltas.

    Trace segmentation spaces them by how far the features move, so that pauses and pace count for little.
    A high-pass filter over time damps what drifts: expression, pose and light.
    """
    frames = frames.astype(np.float32)
    trace = np.concatenate([[0.0], (np.linalg.norm(np.diff(frames, axis=0), axis=1) + 1e-3).cumsum()])
    places = np.interp(np.linspace(0, trace[-1], MOST_FRAMES), trace, np.arange(len(frames)))
    weights = _resampler(places, len(frames))
    even = _standardised(_HIGH_PASS @ (weights - weights.mean(axis=0)), frames)
    return np.hstack([even, _DELTA_WEIGHT * np.gradient(even, axis=0)])


def _resampler(places: np.ndarray, frames: int) -> Floats:
    """A triangular filter, widened when it shrinks so that no movement is dropped."""
    weights = (1 - np.abs(places[:, None] - np.arange(frames)) / max(frames / len(places), 1)).clip(min=0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _standardised(weights: Floats, frames: Floats) -> Floats:
    mixed = np.einsum("ij,jf->if", weights, frames)  # a BLAS call would leave its threads spinning
    centred = mixed - mixed.mean(axis=0)
    return np.asarray(centred / (centred.std() + 1e-6))


def _narrowed(features: Floats) -> Floats:
    """A wide network's features are summed in groups, which keeps distances much as they were."""
    width = min(features.shape[1] + features.shape[1] % 2, MOST_WIDTH)
    padded = np.pad(features, [(0, 0), (0, -features.shape[1] % width)])
    return np.asarray(padded.reshape(len(features), -1, width).sum(axis=1))

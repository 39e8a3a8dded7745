"""The scales that both INT8 forms use: symmetric, and one for each output channel of a kernel."""

import numpy as np

from vsr_calibration.ranges import Range
from vsr_runtime.arrays import Floats

# Users who enrol later move every value a little beyond what calibration saw.
HEADROOM = 1.25
FULL_RANGE = 127
# x86 processors without VNNI add pairs of products in 16 bits, which larger weights would saturate.
CPU_WEIGHT_RANGE = 64
_TINY = 1e-8


def scale_for(peak: Floats, top: int) -> Floats:
    return np.asarray(np.maximum(peak / top, _TINY), np.float32)


def quantised_weights(weights: Floats, axis: int, top: int) -> tuple[np.ndarray, Floats]:
    """int8 values within ±`top`, and the scale of each channel along `axis`."""
    others = tuple(other for other in range(weights.ndim) if other != axis)
    scale = scale_for(np.abs(weights).max(others, keepdims=True), top)
    steps = weights / scale
    return np.rint(steps, out=steps).astype(np.int8), scale.ravel()


def coarseness(seen: Range) -> float:
    """How large one INT8 step is beside a typical value. A few outliers make it large."""
    return float(seen.peak.max()) / FULL_RANGE / (seen.typical + _TINY)

"""The few sizes that inputs are padded to on a GPU, where each new shape has a cost."""

from collections.abc import Sequence

import numpy as np

from vsr_runtime.errors import BackendError
from vsr_runtime.limits import MAX_FRAMES

# Above the smallest, each is at most half as large again as the one before.
FRAMES = (32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 768, 1024, MAX_FRAMES)
NEW_TOKENS = (4, 16, 48, 128, 256, 1024)
PAST_TOKENS = (32, 128, 512, 2048, 8192)


def bucket_for(size: int, buckets: Sequence[int]) -> int:
    if size > buckets[-1]:
        raise BackendError(
            f"this clip is too long for a GPU's search ({size} steps). Cut it, or lower the beam."
        )
    return next(bucket for bucket in buckets if bucket >= size)


def padded(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    """With zeros at the end."""
    widths = [(0, size - length if index == axis else 0) for index, length in enumerate(array.shape)]
    return np.pad(array, widths)

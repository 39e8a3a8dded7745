"""A large encoder on the processor, in two halves: a growing clip's earlier frames pass the first only
once."""

import hashlib
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.manifest import (
    BACK_HALF_FILE,
    CROPS_INPUT,
    FRONT_FEATURES,
    FRONT_HALF_FILE,
    LENGTH_INPUT,
)
from vsr_runtime.inference.backends.cpu import CpuSession

# Enough for a few cameras on one engine.
_CLIPS_KEPT = 4


@dataclass(frozen=True)
class _Seen:
    prompt: Mapping[str, Floats]
    digests: list[bytes]
    """Of each frame, so that no face is kept."""
    features: Floats


class HalvedSession:
    wants_buckets = False

    def __init__(self, folder: Path, reach: int) -> None:
        """A frame's features depend on the `reach` frames to each side of it."""
        self._front, self._back = CpuSession(folder / FRONT_HALF_FILE), CpuSession(folder / BACK_HALF_FILE)
        self.input_shapes = self._front.input_shapes
        self._reach, self._recent = reach, deque[_Seen](maxlen=_CLIPS_KEPT)

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        crops, length = inputs[CROPS_INPUT], inputs[LENGTH_INPUT]
        digests = [hashlib.sha256(frame.tobytes()).digest() for frame in crops[0, : length[0]]]
        usable = [self._usable(one, digests) for one in self._recent.copy() if one.prompt is prompt]
        known = max([np.zeros(0), *usable], key=len)
        first = max(len(known) - self._reach, 0)
        (new,) = self._front.run({CROPS_INPUT: crops[:, first:], LENGTH_INPUT: length - first}, prompt)
        features = np.concatenate([known, new[0, len(known) - first :]]) if len(known) else new[0]
        self._recent.append(_Seen(prompt, digests, features))
        return self._back.run({**inputs, FRONT_FEATURES: features[None]}, prompt)

    def _usable(self, seen: _Seen, digests: list[bytes]) -> Floats:
        same = len(list(takewhile(bool, map(bytes.__eq__, seen.digests, digests))))
        return seen.features[: max(same - self._reach, 0)]

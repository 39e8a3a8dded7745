"""A large encoder on the processor, in two halves, so that a growing clip's frames pass the first once."""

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
    PROMPT_TERMS_FILE,
    Manifest,
)
from vsr_runtime.inference.backends.cpu import CpuSession

# Enough for a few cameras on one engine.
_CLIPS_KEPT = 4


@dataclass(frozen=True)
class _CachedClip:
    prompt: Mapping[str, Floats]
    terms: Mapping[str, Floats]
    """The prompt, and what the front half needs that is computed from it alone."""
    digests: list[bytes]
    """Of each frame, so that no face is kept."""
    features: Floats


class HalvedSession:
    wants_buckets = False

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._front, self._back = CpuSession(folder / FRONT_HALF_FILE), CpuSession(folder / BACK_HALF_FILE)
        self._terms = CpuSession(folder / PROMPT_TERMS_FILE) if PROMPT_TERMS_FILE in manifest.files else None
        self.input_shapes = dict(self._back.input_shapes)
        del self.input_shapes[FRONT_FEATURES]
        self._reach, self._recent = manifest.front_end_reach or 0, deque[_CachedClip](maxlen=_CLIPS_KEPT)

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        crops, length = inputs[CROPS_INPUT], inputs[LENGTH_INPUT]
        digests = [hashlib.sha256(frame.tobytes()).digest() for frame in crops[0, : length[0]]]
        own = [clip for clip in self._recent.copy() if clip.prompt is prompt]
        terms = own[0].terms if own else self._with_terms(prompt)
        known = max([np.zeros(0), *(self._usable(clip, digests) for clip in own)], key=len)
        first = max(len(known) - self._reach, 0)
        (new,) = self._front.run({CROPS_INPUT: crops[:, first:], LENGTH_INPUT: length - first}, terms)
        features = np.concatenate([known, new[0, len(known) - first :]]) if len(known) else new[0]
        self._recent.append(_CachedClip(prompt, terms, digests, features))
        return self._back.run({**inputs, FRONT_FEATURES: features[None]}, prompt)

    def _with_terms(self, prompt: Mapping[str, Floats]) -> Mapping[str, Floats]:
        if self._terms is None:
            return prompt
        return {**prompt, **dict(zip(self._terms.output_names, self._terms.run({}, prompt), strict=True))}

    def _usable(self, clip: _CachedClip, digests: list[bytes]) -> Floats:
        same = len(list(takewhile(bool, map(bytes.__eq__, clip.digests, digests))))
        return clip.features[: max(same - self._reach, 0)]

"""Runs dummy clips, so that a backend allocates and plans before the first real one."""

import copy

from vsr_runtime.inference.backends.buckets import FRAMES, NEW_TOKENS
from vsr_runtime.inference.backends.probe import moving_pattern
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.inference.kv_cache import KvCache
from vsr_runtime.vision.lip_clip import CropSpec

_WARM_UP_STEPS = 5


def warm_up(encode: Encode, spec: CropSpec, frames: int, beam: int | None, in_every_bucket: bool) -> None:
    """`beam` is that of a decoder network's search, if one is used."""
    # A GPU prepares each bucket apart, and all again when their shared scratch area grows. So a first
    # pass at the longest length sizes it.
    lengths = [frames]
    if in_every_bucket:
        lengths += [frames, *(size for size in reversed(FRAMES) if size < frames)]
    for length in lengths:
        for model in encode(moving_pattern(length, spec.shape)).text_models:
            if beam is not None:
                _warm_up_search(KvCache(model), beam, in_every_bucket)


def _warm_up_search(cache: KvCache, beam: int, in_every_bucket: bool) -> None:
    """Texts with no common prefix fill the cache fastest, so a few steps reach a real search's buckets."""
    for _ in range(_WARM_UP_STEPS if in_every_bucket else 1):
        for width in {min(size, beam) for size in NEW_TOKENS} if in_every_bucket else ():
            copy.copy(cache).extend([0] * width, [0] * width)
        cache.extend([text % len(cache.log_probs) for text in range(beam)], [0] * beam)

"""The one interface of every backend."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.manifest import DECODER_OUTPUTS

Shapes = dict[str, tuple[int, ...]]
"""By name, with -1 for an axis that varies."""
KEPT_ON_DEVICE = DECODER_OUTPUTS[1]


class Session(Protocol):
    """One graph, started. Threads may share it."""

    input_shapes: Shapes
    wants_buckets: bool
    """Whether each new shape is costly, so that inputs are best padded to a few."""

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        """`prompt` holds every slot of the engine.

        Neither it nor an input may change after it was given, since backends cache by identity.
        """


@runtime_checkable
class GpuSession(Session, Protocol):
    """Its `run` gives the output `KEPT_ON_DEVICE` as a handle, and takes such handles as inputs."""

    def gather(self, parts: Sequence[tuple[Any, np.ndarray]], size: int) -> Any:
        """From one or two handles, the tokens (axis 2) at the ascending indices beside each.

        They come in a new handle, padded to `size` tokens with finite values.
        """

"""The one interface of every backend."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from vsr_runtime.arrays import Floats

Shapes = dict[str, tuple[int, ...]]
"""By name, with -1 for an axis that varies."""


class Session(Protocol):
    """One graph, started. Threads may share it."""

    input_shapes: Shapes
    wants_buckets: bool
    """Whether each new shape is costly, so that inputs are best padded to a few."""

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        """`prompt` holds every slot of the engine.

        Neither it nor an input may change after it was given, since a GPU keeps what it has seen last.
        """

"""The stored takes of a user's own phrases."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from vsr_runtime.arrays import Floats

_Index = Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class TemplateIndex:
    phrases: tuple[_Index, ...]
    """For each take, its place among the prompt's phrases."""
    lengths: tuple[Annotated[int, Field(gt=0)], ...]
    tokens: tuple[_Index, ...]
    """The columns of the log-probabilities that are looked at."""
    limit: Annotated[float, Field(gt=0, le=2)]
    """The greatest distance that is a match."""


@dataclass(frozen=True, eq=False)
class Templates:
    index: TemplateIndex
    projection: Floats
    """(1 + tokens, D): an offset, then the weights."""
    frames: Floats
    """(all takes' frames, D), each of length one."""

    @cached_property
    def padded(self) -> Floats:
        lengths = np.array(self.index.lengths)
        padded = np.zeros((len(lengths), lengths.max(), self.frames.shape[1]), np.float32)
        padded[np.arange(lengths.max()) < lengths[:, None]] = self.frames
        return padded

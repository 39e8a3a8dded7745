"""The stored takes of a user's own phrases: the network's features, and no pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from vsr_runtime.arrays import Floats

OTHER = -1
"""In place of a phrase: something that is no command."""
MOST_FRAMES, MOST_WIDTH, LARGEST_VALUE = 32, 256, 7
_Distance = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True, eq=False)
class Sample:
    """One take, as the network saw it."""

    frames: np.ndarray
    """int8 (T, F). A long take is squeezed to `MOST_FRAMES`."""
    duration: int
    """In frames."""
    network: str
    """Names the backbone and the tuned tensors. Samples of two networks cannot be compared."""


@dataclass(frozen=True)
class TakeRecord:
    phrase: Annotated[int, Field(ge=OTHER)]
    """Its place among the prompt's phrases."""
    duration: Annotated[int, Field(gt=0, lt=100_000)]
    name: str = ""
    corrected: bool = False
    id: str = ""
    date: str | None = None

    @property
    def is_learned(self) -> bool:
        """A correction or other speech, which the clips of the phrases cannot give again."""
        return self.corrected or self.phrase == OTHER


@dataclass(frozen=True)
class TakeScore:
    """How a take matches the rest of its phrase, in a space that was fitted without it."""

    spread: tuple[_Distance, _Distance] | None
    """The distance and its worst stretch. None for a take that is alone."""
    rival: _Distance
    """The distance to the nearest other phrase, or to its own time reversal."""


@dataclass(frozen=True)
class TakeIndex:
    takes: Annotated[tuple[TakeRecord, ...], Field(min_length=1)]
    scores: tuple[TakeScore, ...] = ()
    """Version 2 has none. They and the projection are then fitted anew from the takes."""

    @property
    def lengths(self) -> list[int]:
        return [min(take.duration, MOST_FRAMES) for take in self.takes]


@dataclass(frozen=True, eq=False)
class StoredTakes:
    index: TakeIndex
    packed: np.ndarray
    """uint8 (all takes' frames, F / 2): two values a byte."""
    projection: Floats
    """(2 F, D), from a frame and its deltas."""

    @classmethod
    def of(cls, index: TakeIndex, frames: Sequence[np.ndarray], projection: Floats) -> "StoredTakes":
        levels = (np.concatenate(frames) + LARGEST_VALUE).astype(np.uint8)
        return cls(index, levels[:, ::2] << 4 | levels[:, 1::2], projection)

    @property
    def frames(self) -> list[np.ndarray]:
        levels = np.stack([self.packed >> 4, self.packed & 15], axis=2).reshape(len(self.packed), -1)
        return np.split(levels.astype(np.int8) - LARGEST_VALUE, np.cumsum(self.index.lengths)[:-1])


@dataclass(frozen=True)
class TemplateIndex:
    """Format version 1 kept projected log-probabilities, which cannot be turned into features."""

    phrases: tuple[Annotated[int, Field(ge=0)], ...]
    lengths: tuple[Annotated[int, Field(gt=0)], ...]
    tokens: tuple[Annotated[int, Field(ge=0)], ...]
    """The columns of the log-probabilities that are looked at."""
    limit: Annotated[float, Field(gt=0, le=2)]
    """The greatest distance that is a match."""


@dataclass(frozen=True, eq=False)
class Templates:
    index: TemplateIndex
    frames: Floats
    """(all takes' frames, D), each of length one."""
    projection: Floats
    """(1 + tokens, D): an offset, then the weights."""

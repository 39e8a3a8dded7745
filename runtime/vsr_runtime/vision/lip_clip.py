"""A clip as the network sees it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_FRAMES, too_long


@dataclass(frozen=True)
class CropSpec:
    """The crop that an engine reads.

    The default is Auto-AVSR's crop. Other sizes cover the same width of face.
    """

    height: int = 96
    width: int = 96
    color: Literal["gray", "rgb"] = "gray"
    geometry: Literal[1] = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one crop."""
        return (self.height, self.width) if self.color == "gray" else (self.height, self.width, 3)

    def __str__(self) -> str:
        return f"{self.height}x{self.width} {self.color} (geometry {self.geometry})"


@dataclass(frozen=True)
class Framing:
    """How much rest a backbone expects around and inside speech, in frames."""

    lead: int = 10
    tail: int = 12
    """At most. A span never waits for more of it than `Endpointing.pause`."""
    longest_rest: int = 8
    """A longer one inside a span is a hesitation, and is cut to half of this."""
    padding: int = 0
    """The last frame is repeated this often, for a backbone that learned from clips with long rests."""


@dataclass(frozen=True, eq=False)
class LipClip:
    """Aligned mouth crops at 25 fps: uint8, (T, 96, 96) by default."""

    crops: Pixels
    spec: CropSpec = field(default_factory=CropSpec)
    start: float = 0.0
    """Seconds from the video's start to the first crop."""
    lips: Floats | None = None
    """(T, 40, 2) outer, then inner lip contour in crop pixels, where the tracker made the clip."""
    made_up: np.ndarray | None = None
    """(T,): true for each crop that only bridges a gap."""

    def __post_init__(self) -> None:
        crops = self.crops
        if not isinstance(crops, np.ndarray) or crops.dtype != np.uint8 or crops.shape[1:] != self.spec.shape:
            given = f"{crops.dtype} {crops.shape}" if isinstance(crops, np.ndarray) else type(crops).__name__
            wanted = ", ".join(map(str, self.spec.shape))
            raise VideoError(f"LipClip needs a uint8 array of shape (T, {wanted}), not {given}.")
        if len(crops) == 0:
            raise VideoError("LipClip needs at least one crop.")
        if len(crops) > MAX_FRAMES:
            raise too_long()

    def __len__(self) -> int:
        return len(self.crops)

    def between(self, first: int, end: int) -> "LipClip":
        """The crops from index `first` up to `end`."""
        lips = None if self.lips is None else self.lips[first:end]
        made_up = None if self.made_up is None else self.made_up[first:end]
        return LipClip(self.crops[first:end], self.spec, self.start + first / FPS, lips, made_up)

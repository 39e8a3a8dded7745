"""A span as the network reads it: hesitations are cut short, and times still count them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.decoding.transcript import Word
from vsr_runtime.limits import FPS
from vsr_runtime.vision.lip_clip import Framing, LipClip
from vsr_runtime.vision.quality import PictureQuality


@dataclass(frozen=True, eq=False)
class Speech:
    crops: Pixels
    moving: np.ndarray
    made_up: np.ndarray
    ticks: np.ndarray
    """Each frame's place in the span."""
    start: float
    picture: PictureQuality = field(default_factory=PictureQuality)
    uncut: "Speech | None" = None
    """With its hesitations whole, if any were cut short."""

    @classmethod
    def of(
        cls,
        clip: LipClip,
        moving: Sequence[bool],
        framing: Framing | None = None,
        picture: PictureQuality | None = None,
    ) -> "Speech":
        framing = framing or Framing()
        longest, padding = framing.longest_rest, (0, framing.padding)
        made_up = np.zeros(len(clip), bool) if clip.made_up is None else clip.made_up
        kept = np.ones(len(clip), bool)
        for first, end in runs_of(~(np.array(moving) | made_up)):
            if first and end < len(clip) and end - first > longest:
                kept[first + longest // 4 : end - longest // 4] = False
        ticks = np.pad(np.flatnonzero(kept), padding, "edge")
        moves, made_up = (np.pad(np.array(flags)[kept], padding) for flags in (moving, made_up))
        uncut = (
            None if kept.all() else cls.of(clip, moving, replace(framing, longest_rest=len(clip)), picture)
        )
        return cls(clip.crops[ticks], moves, made_up, ticks, clip.start, picture or PictureQuality(), uncut)

    def __len__(self) -> int:
        return len(self.ticks)

    def between(self, first: int, end: int) -> "Speech":
        part = slice(first, end)
        return Speech(
            self.crops[part],
            self.moving[part],
            self.made_up[part],
            self.ticks[part],
            self.start,
            self.picture,
        )

    @property
    def moved(self) -> tuple[float, float]:
        """When the lips first and last move."""
        moves = np.flatnonzero(self.moving) if self.moving.any() else [0, len(self) - 1]
        return self.seconds(moves[0], moves[-1] + 1)

    def timed(self, word: Word) -> Word:
        start, end = self.seconds(word.start * FPS, word.end * FPS)
        return replace(word, start=start, end=end)

    def seconds(self, first: float, end: float) -> tuple[float, float]:
        """From frames of this speech to the caller's clock."""
        end = min(end, len(self))
        at, to = min(math.floor(first + 1e-6), len(self) - 1), max(math.ceil(end - 1e-6) - 1, 0)
        start, stop = self.ticks[at] + first - at, self.ticks[to] + end - to
        return round(self.start + float(start) / FPS, 3), round(self.start + float(stop) / FPS, 3)


def runs_of(flags: np.ndarray) -> list[tuple[int, int]]:
    """The first frame of each run of true ones, and the frame after its last."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))

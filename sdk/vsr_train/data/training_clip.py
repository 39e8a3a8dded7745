"""Labelled lip clips, as training handles them."""

from collections.abc import Iterable
from dataclasses import dataclass

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.limits import FPS
from vsr_train.data.footage import Footage

BABBLE = ""
"""In place of a word: speech that is none of the corpus's words."""


@dataclass(frozen=True, eq=False)
class TrainingClip:
    """One person saying one text."""

    name: str
    footage: Footage
    words: tuple[str, ...]
    speaker: str = ""
    spans: Floats | None = None
    """(words, 2): where each word starts and ends, in frames. Frame i covers i to i + 1."""
    text: str = ""
    """The words as the user wrote them."""

    @property
    def real_words(self) -> tuple[str, ...]:
        return tuple(word for word in self.words if word != BABBLE)

    @property
    def frames(self) -> int:
        return len(self.footage)

    @property
    def crops(self) -> Pixels:
        return self.footage.crops

    @property
    def lips(self) -> Floats:
        return self.footage.lips


def seconds_of(takes: Iterable[TrainingClip]) -> float:
    return sum(take.frames for take in takes) / FPS

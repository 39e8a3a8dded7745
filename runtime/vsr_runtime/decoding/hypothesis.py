"""A decoder's best text, before the verifier has judged it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.transcript import Alternative, Word
from vsr_runtime.formats.calibration import Feature
from vsr_runtime.limits import FPS

MOST_ALTERNATIVES = 5
Evidence = Mapping[Feature, float]
"""Named measures of how well the lips bear a text out. One that cannot be taken is left out."""


class Completion(Enum):
    """How the speech stands, which sets how long the endpointer waits."""

    NO_SPEECH = "no speech"
    COMPLETE = "complete"
    OPEN = "open"
    UNFINISHED = "unfinished"


@dataclass(frozen=True, eq=False)
class Hypothesis:
    mode: str
    """The way of reading, which names its calibration."""
    text: str = ""
    words: tuple[Word, ...] = ()
    """Timed from the first frame, each with its share of the search's probability."""
    share: float = 0.0
    alternatives: tuple[Alternative, ...] = ()
    evidence: Evidence = field(default_factory=dict)
    word_features: Floats | None = None
    """(words, features), or one row for words that stand or fall together.

    None where the evidence says all.
    """
    has_speech: bool = True
    may_go_on: bool = True
    """Whether a longer text that may be said starts with this one."""
    start: "Hypothesis | None" = None
    """The beginning of a longer text, which the speech may be instead."""
    is_verifiable: bool = True
    """False if nothing shows how near a match must be. It is then suggested at best."""
    allowed: bool = True
    """False for the user's other speech, and for a phrase that may not be said now."""


def timed_words(words: Sequence[str], spans: Floats, shares: Sequence[float]) -> tuple[Word, ...]:
    """`spans` is in frames."""
    return tuple(
        Word(word, start, end, min(float(share), 1.0))
        for word, (start, end), share in zip(words, (np.asarray(spans) / FPS).tolist(), shares, strict=True)
    )

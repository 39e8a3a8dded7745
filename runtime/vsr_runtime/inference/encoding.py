"""What the network made of one clip."""

from dataclasses import dataclass
from enum import IntEnum

from vsr_runtime.arrays import Floats
from vsr_runtime.inference.kv_cache import TextModel


class SpeechClass(IntEnum):
    """The columns of the speech head."""

    SILENCE = 0
    WORD = 1
    BABBLE = 2
    """Speech, but none of the words that the backbone learned."""


@dataclass(frozen=True)
class Encoding:
    log_probs: Floats
    """(T, tokens) from a CTC head, or (1, classes)."""
    text_model: TextModel | None = None
    features: Floats | None = None
    """(T, F), for matching a user's own phrases. An engine of format version 1 has none."""
    speech: Floats | None = None
    """(T, 3): the log-probability of each `SpeechClass`, if the backbone has that head."""

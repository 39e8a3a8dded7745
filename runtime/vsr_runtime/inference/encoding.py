"""What the network made of one clip."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.inference.kv_cache import TextModel
from vsr_runtime.text.tokenizer import BLANK

_SILENT_ABOVE = np.log(0.05)
_FEWEST_SPOKEN_FRAMES = 4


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

    @property
    def text_models(self) -> list[TextModel]:
        """The decoder network and its external language model, where there are any."""
        return [one for one in (self.text_model, self.text_model and self.text_model.lm) if one]

    @property
    def has_tokens(self) -> bool:
        """Whether CTC reads anything."""
        return bool(self.log_probs[:, BLANK].sum() <= _SILENT_ABOVE)

    @property
    def has_speech(self) -> bool:
        """Whether in any words. CTC may pass over those that it never learned."""
        if self.has_tokens or self.speech is None:
            return self.has_tokens
        return bool((self.speech[:, SpeechClass.SILENCE] < np.log(0.5)).sum() >= _FEWEST_SPOKEN_FRAMES)

    def between(self, first: int, end: int) -> "Encoding":
        """Of a CTC network. A decoder network's view of the clip cannot be cut."""
        features, speech = (
            None if rows is None else rows[first:end] for rows in (self.features, self.speech)
        )
        return Encoding(self.log_probs[first:end], features=features, speech=speech)


Encode = Callable[[Pixels], Encoding]
"""A network with one user's prompt, on any backend or in PyTorch."""

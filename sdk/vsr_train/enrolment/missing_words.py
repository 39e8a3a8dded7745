"""Keeps a lopsided script from teaching that the words which it lacks are never said."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import BaseTokenizer
from vsr_train.data.batches import Batch
from vsr_train.data.training_clip import TrainingClip
from vsr_train.training.losses import FORBIDDEN, frames_of_word


@dataclass(frozen=True)
class Places:
    """Which of a clip's outputs say each word."""

    words: tuple[str, ...]
    outputs: list[slice]


def places_in_frames(batch: Batch) -> list[Places | None]:
    return [
        None if spans is None else Places(words, list(map(frames_of_word, spans)))
        for words, spans in zip(batch.words, batch.spans, strict=True)
    ]


def places_in_text(batch: Batch, text_tokenizer: BaseTokenizer) -> list[Places | None]:
    def places(words: tuple[str, ...]) -> Places:
        bounds = accumulate((len(text_tokenizer.encode_word(word)) for word in words), initial=0)
        return Places(words, [slice(start, end) for start, end in pairwise(bounds)])

    return [
        None if spans is None else places(words)
        for words, spans in zip(batch.words, batch.spans, strict=True)
    ]


class MissingWords:
    """If every sentence starts with "bin", the cheapest way to learn is to read any first word as "bin".

    So while a word is said, a masked softmax leaves out the tokens of the words that the script never has in
    its place. The prompt learns to tell apart what it was shown, and gains nothing from suppressing the rest.
    """

    def __init__(
        self,
        takes: Sequence[TrainingClip],
        grammar: Grammar | None,
        text_tokenizer: BaseTokenizer,
        always: Sequence[int],
    ) -> None:
        """`always` are tokens of no word that every script has: the blank, or the end."""
        self._text_tokenizer, self._grammar = text_tokenizer, grammar
        shown = {token for take in takes for token in text_tokenizer.encode(take.words)}
        # Without a grammar there are no places, only tokens that the script has or lacks.
        self._everywhere = (
            sorted(set(range(len(text_tokenizer))) - shown - set(always)) if grammar is None else []
        )
        self.coverage = len(shown) / (len(shown) + len(self._everywhere))
        """The share of tokens that the script shows. It is 1 under a grammar, where masking is enough."""
        said = _said_in_each_place(takes, grammar)
        self._missing = {
            choice: sorted({*text_tokenizer.encode(choice)} - {*text_tokenizer.encode(words)})
            for choice, words in said.items()
        }

    def masked_softmax(self, log_probs: Tensor, places: Sequence[Places | None]) -> Tensor:
        penalty = np.zeros(log_probs.shape, np.float32)
        penalty[:, :, self._everywhere] = FORBIDDEN
        for row, place in zip(penalty, places, strict=True):
            if self._grammar is not None and place is not None:
                for choice, outputs in zip(self._grammar.choices(place.words), place.outputs, strict=True):
                    row[outputs, self._missing.get(choice, [])] = FORBIDDEN
                for word, outputs in zip(place.words, place.outputs, strict=True):
                    row[outputs, self._text_tokenizer.encode_word(word)] = 0
        return (log_probs + torch.from_numpy(penalty).to(log_probs.device)).log_softmax(dim=-1)


def is_lopsided(takes: Sequence[TrainingClip], grammar: Grammar | None) -> bool:
    """Whether the script makes some choice of the grammar again and again, and always the same way."""
    places = _said_in_each_place(takes, grammar).items()
    return any(len(words) == 1 < min(len(choice), words.total()) for choice, words in places)


def _said_in_each_place(
    takes: Sequence[TrainingClip], grammar: Grammar | None
) -> dict[frozenset[str], Counter[str]]:
    said: dict[frozenset[str], Counter[str]] = defaultdict(Counter)
    for take in takes:
        if grammar is not None and grammar.accepts(take.words):
            for choice, word in zip(grammar.choices(take.words), take.words, strict=True):
                said[choice][word] += 1
    return said

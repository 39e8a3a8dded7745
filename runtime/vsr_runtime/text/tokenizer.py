"""Words to tokens and back."""

import math
import string
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from anyascii import anyascii

from vsr_runtime.errors import LabelError

BLANK = 0
WORD_START = "▁"
UNKNOWN, END = "<unk>", "<eos>"
# A space token would cost a frame, and fast speech has barely one frame per letter.
# So each letter has a second form that starts a word.
CHARACTERS = ("<blank>", "'", *string.ascii_lowercase, *(WORD_START + c for c in string.ascii_lowercase))
_USUAL_RARITY = 2000.0


class BaseTokenizer(ABC):
    """Words to one network's tokens and back."""

    unspoken: Sequence[int]
    """Tokens that are part of no word."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode_word(self, word: str) -> list[int]: ...

    @abstractmethod
    def starts_word(self, token: int) -> bool: ...

    @abstractmethod
    def spell(self, tokens: Iterable[int]) -> str: ...

    def rarity(self, word: str) -> float:
        """One over how often anyone says the word, as far as the tokens tell."""
        return _USUAL_RARITY

    def encode(self, words: Iterable[str]) -> list[int]:
        return [token for word in words for token in self.encode_word(word)]


class Tokenizer(BaseTokenizer):
    """The tokens of a CTC or classifying head: letters, or whole words."""

    model: bytes | None = None
    """What splits words into sub-words, if anything does."""

    def __init__(self, tokens: Sequence[str] = CHARACTERS) -> None:
        self.tokens = tuple(tokens)
        self._ids = {token: index for index, token in enumerate(self.tokens)}
        self.unspoken = [
            self._ids[token] for token in (CHARACTERS[BLANK], UNKNOWN, END) if token in self._ids
        ]

    @classmethod
    def of_words(cls, words: Iterable[str], blank: bool) -> "Tokenizer":
        """One token a word. CTC needs the blank, and classification does not."""
        return cls([*CHARACTERS[:blank], *(WORD_START + word for word in sorted(set(words)))])

    def __len__(self) -> int:
        return len(self.tokens)

    def encode_word(self, word: str) -> list[int]:
        word = self.folded(word)
        if WORD_START + word in self._ids:
            return [self._ids[WORD_START + word]]
        if "a" not in self._ids:
            raise LabelError(f"{word!r} is not one of the words that this model knows, and it cannot spell.")
        pieces = [WORD_START + word[0], *word[1:]]
        if unknown := sorted({piece[-1] for piece in pieces if piece not in self._ids}):
            raise LabelError(
                f"{', '.join(map(repr, unknown))} in {word!r} is outside the alphabet "
                "(a to z and apostrophe). Write the word as it is spoken."
            )
        return [self._ids[piece] for piece in pieces]

    def folded(self, word: str) -> str:
        """Without the accents that the tokens lack.

        Other scripts stay: a transliteration is not their sound.
        """
        if word.isascii():
            return word
        return "".join(
            anyascii(one).lower()
            if one not in self._alphabet and "LATIN" in unicodedata.name(one, "")
            else one
            for one in word
        )

    @cached_property
    def _alphabet(self) -> set[str]:
        return set("".join(self.tokens).lower())

    def starts_word(self, token: int) -> bool:
        return self.tokens[token].startswith(WORD_START)

    def spell(self, tokens: Iterable[int]) -> str:
        return "".join(self.tokens[token].removeprefix(WORD_START) for token in tokens).lower()


_GREATEST_RARITY = 1e5


class Subwords(Tokenizer):
    def __init__(self, tokens: Sequence[str], model: bytes) -> None:
        super().__init__(tokens)
        self.model = model

    def encode_word(self, word: str) -> list[int]:
        word = self.folded(word)
        pieces = self._pieces(word)
        if unknown := [piece.lower() for piece in pieces if piece not in self._ids]:
            raise LabelError(
                f"{unknown[0]!r} in {word!r} is outside the alphabet. Write the word as it is spoken."
            )
        if not pieces or self.spell(self._ids[piece] for piece in pieces) != word:
            raise LabelError(f"this model cannot spell {word!r}. Write the word as it is spoken.")
        return [self._ids[piece] for piece in pieces]

    def rarity(self, word: str) -> float:
        """A piece's score is its log-probability in the text that the tokenizer learned."""
        score = sum(
            self._splitter.get_score(self._splitter.piece_to_id(piece)) for piece in self._pieces(word)
        )
        return math.exp(min(-score, math.log(_GREATEST_RARITY)))

    def _pieces(self, word: str) -> list[str]:
        return list(self._splitter.encode(word.upper() if self._upper_case else word, out_type=str))

    @cached_property
    def _upper_case(self) -> bool:
        return sum(map(str.isupper, self.tokens)) > sum(map(str.islower, self.tokens))

    @cached_property
    def _splitter(self) -> Any:
        from sentencepiece import SentencePieceProcessor  # free decoding never needs it

        return SentencePieceProcessor(model_proto=self.model)


def open_tokenizer(tokens: Sequence[str], model: bytes | None) -> Tokenizer:
    return Tokenizer(tokens) if model is None else Subwords(tokens, model)

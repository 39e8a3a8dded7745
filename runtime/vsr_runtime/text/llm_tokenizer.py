"""A language model's own tokens, from its `tokenizer.json`."""

from collections.abc import Iterable
from functools import lru_cache

from vsr_runtime.errors import LabelError
from vsr_runtime.extras import require
from vsr_runtime.text.tokenizer import BaseTokenizer

# Tokenizers treat the start of a text in their own ways, so words are spelled after this one.
_LEAD = "a"


class LlmTokenizer(BaseTokenizer):
    def __init__(self, description: bytes) -> None:
        require("llm", "A language-model decoder", only=("tokenizers",))
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_buffer(description)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # users' text stays text
        self._lead = self.encode_text(_LEAD)
        self.unspoken = [
            id_ for id_, one in self._tokenizer.get_added_tokens_decoder().items() if one.special
        ]
        self.written = lru_cache(maxsize=100_000)(self._written)

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def encode_text(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def encode_after_word(self, text: str) -> list[int]:
        return self.encode_text(_LEAD + text)[len(self._lead) :]

    def encode_word(self, word: str) -> list[int]:
        tokens = self.encode_after_word(f" {word}")
        if self.spell(tokens) != word:
            raise LabelError(f"the language model cannot spell {word!r}. Write the word as it is spoken.")
        return tokens

    def starts_word(self, token: int) -> bool:
        return self.written((token,))[:1].isspace()

    def spell(self, tokens: Iterable[int]) -> str:
        return self.written(tuple(tokens)).strip().lower()

    def _written(self, tokens: tuple[int, ...]) -> str:
        return str(self._tokenizer.decode([*self._lead, *tokens])).lstrip().removeprefix(_LEAD)

"""Names and jargon to favour in a search, and to write as the user does."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import BaseTokenizer

MAX_HOTWORDS, _MOST_WORDS, _MOST_CHARACTERS = 10_000, 8, 200


def checked_hotwords(texts: Iterable[str] | None) -> tuple[str, ...]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable | None):
        raise GrammarError('hotwords must be a list of texts, such as ["Siobhan", "New York"].')
    listed = tuple(islice(texts or (), MAX_HOTWORDS + 1))
    if len(listed) > MAX_HOTWORDS:
        raise GrammarError(f"there are more hotwords than the limit of {MAX_HOTWORDS:,}.")
    for text in listed:
        if not (
            isinstance(text, str) and len(text) <= _MOST_CHARACTERS and len(spoken_words(text)) <= _MOST_WORDS
        ):
            raise GrammarError(f"a hotword is a text of up to {_MOST_WORDS} words, not {text!r:.80}.")
    return listed


class Hotwords:
    def __init__(self, texts: Iterable[str], tokenizer: BaseTokenizer) -> None:
        self.spellings: dict[tuple[str, ...], str] = {}
        """By the words that the search spells."""
        for text in texts:
            try:
                words = tuple(tokenizer.spell(tokenizer.encode_word(word)) for word in spoken_words(text))
            except LabelError as error:
                raise GrammarError(f"the hotword {text!r} cannot be spelled: {error}") from error
            if words:
                self.spellings.setdefault(words, " ".join(text.split()))

    def runs_in(self, words: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        """The words as runs from one index to another, each with its text. The longest hotword wins."""
        first = 0
        while first < len(words):
            ends = range(min(first + _MOST_WORDS, len(words)), first, -1)
            end = next((end for end in ends if tuple(words[first:end]) in self.spellings), first + 1)
            yield first, end, self.spellings.get(tuple(words[first:end]), words[first])
            first = end

"""Written text to the words that are spoken: lower case, no punctuation, digits spelled out."""

import re
import unicodedata

from vsr_runtime.text.numbers import spell_numbers

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
# Unicode files these under punctuation, but people say them, so dropping them would lose a word.
_SPOKEN_MARKS = "&%@#"
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[^\w\s,](?=\d)")


def spoken_words(text: str) -> tuple[str, ...]:
    """Characters that are neither punctuation nor letters stay, for the tokenizer to name."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).lower()
    text = "".join(map(_unpunctuated, spell_numbers(text)))
    return tuple(word for part in text.split() if (word := part.strip("'")))


def phrase_key(text: str, words: tuple[str, ...] | None = None) -> tuple[str, ...]:
    """Texts with one key are one phrase. "Stop!" is "stop", but "1/2 cup" is not "1-2 cup"."""
    return (*(words or spoken_words(text)), *_BETWEEN_DIGITS.findall(unicodedata.normalize("NFKC", text)))


def _unpunctuated(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # invisible: zero-width spaces, direction marks
        return ""
    return " " if category.startswith("P") and character not in "'" + _SPOKEN_MARKS else character

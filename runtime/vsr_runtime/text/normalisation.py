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
    # Format characters are invisible: zero-width spaces, direction marks.
    text = "".join(one for one in text.translate(_APOSTROPHES) if unicodedata.category(one) != "Cf")
    # Lowering the case can undo the normal form, and that form can hold apostrophes.
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).lower()).translate(_APOSTROPHES)
    text = "".join(" " if _is_unspoken(one) else one for one in spell_numbers(text))
    return tuple(word for part in text.split() if (word := part.strip("'")))


def phrase_key(text: str, words: tuple[str, ...] | None = None) -> tuple[str, ...]:
    """Texts with one key are one phrase. "Stop!" is "stop", but "1/2 cup" is not "1-2 cup"."""
    return (*(words or spoken_words(text)), *_BETWEEN_DIGITS.findall(unicodedata.normalize("NFKC", text)))


def _is_unspoken(character: str) -> bool:
    return unicodedata.category(character).startswith("P") and character not in "'" + _SPOKEN_MARKS

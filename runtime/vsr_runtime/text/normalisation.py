"""Written text to the words that are spoken: lower case, no punctuation, digits spelled out."""

import re
import unicodedata

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(\d+)|(st|nd|rd|th)\b)?", re.ASCII)
_SAID_WITH_NUMBERS = (
    (re.compile(r"(?<!\S)[-\u2212](?=\.?[0-9])"), "minus "),
    (re.compile(r"(?<!\S)\.(?=[0-9])"), "0."),
    (re.compile(r"(?<=[0-9]):00\b"), " o'clock"),
)
_LONGEST_NUMBER = 12
# Unicode files these under punctuation, but people say them, so dropping them would lose a word.
_SPOKEN_MARKS = "&%@#"


def spoken_words(text: str) -> tuple[str, ...]:
    """Characters that are neither punctuation nor letters stay, for the tokenizer to name."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).lower()
    for mark, words in _SAID_WITH_NUMBERS:
        text = mark.sub(words, text)
    text = "".join(map(_unpunctuated, _NUMBER.sub(_spell_number, text)))
    return tuple(word for part in text.split() if (word := part.strip("'")))


def _unpunctuated(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # invisible: zero-width spaces, direction marks
        return ""
    return " " if category.startswith("P") and character not in "'" + _SPOKEN_MARKS else character


def _spell_number(match: re.Match[str]) -> str:
    from num2words import num2words  # slow to import, and rarely needed

    def digit_by_digit(digits: str) -> str:
        return " ".join(num2words(int(digit)) for digit in digits)

    whole, decimals, ordinal = match[1].replace(",", ""), match[2], match[3]
    if whole.startswith("0") or len(whole) > _LONGEST_NUMBER:
        words = digit_by_digit(whole)
    else:
        words = num2words(int(whole), ordinal=bool(ordinal))
    return f" {words} point {digit_by_digit(decimals)} " if decimals else f" {words} "

"""Numbers written in digits, as people usually say them in English."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

_NUMBER = re.compile(
    r"""
      (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?![\d:])(?P<half_of_day>\ ?[ap]\.?m\b)?
    | (?P<phone>(?:\d{1,3}-|\(\d{3}\)\ ?){0,2}\d{3}-\d{4})(?!\d)
    | (?P<decade>(?:1\d|20)\d0|[2-9]0)'?s\b
    | (?P<minus>(?<!\S)[-\u2212])?(?P<currency>[$\u00a3\u20ac])?
      (?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![^\s$\u00a3\u20ac\u2212-])(?=\.\d))
      (?:\.(?P<decimals>\d+)|(?P<ordinal>st|nd|rd|th)\b)?
      (?P<scale>\ (?:thousand|million|billion|trillion)\b)?(?P<percent>\ ?%)?
    """,
    re.ASCII | re.VERBOSE,
)
# From a hundred on, 101 may be a room, a count or a code. So may digits that are joined: 1/2, 3-1, 14:00.
_SEVERAL_READINGS = re.compile(r"\d{3}|\d[^\w\s]\d|\b0\d", re.ASCII)
_EMERGENCY_NUMBERS = ("911", "999", "112")
_YEARS = range(1100, 2100)
_LONGEST_NUMBER = 12
_CURRENCIES = {"$": "dollar", "\u00a3": "pound", "\u20ac": "euro"}


def spell_numbers(text: str) -> str:
    """`text` is in lower case."""
    return _NUMBER.sub(lambda number: f" {_usual_reading(number)} ", text)


def has_several_readings(word: str) -> bool:
    return _SEVERAL_READINGS.search(word) is not None


def _usual_reading(number: re.Match[str]) -> str:
    if number["hour"]:
        return _time(int(number["hour"]), int(number["minute"]), number["half_of_day"] or "")
    if number["phone"]:
        return _digit_by_digit(re.sub(r"\D", "", number["phone"]))
    if number["decade"]:
        return re.sub("y$", "ie", _spelled(int(number["decade"]), "numbering-year")) + "s"
    if number[0] == number["whole"] and number[0].isdigit():
        return _bare(number[0])
    return ("minus " if number["minus"] else "") + _quantity(number)


def _time(hour: int, minute: int, half_of_day: str) -> str:
    if minute:
        past = ("oh " if minute < 10 else "") + _spelled(minute)
    else:
        past = "" if half_of_day else "o'clock" if 1 <= hour <= 12 else "hundred"
    return f"{_spelled(hour)} {past} {half_of_day}"


def _bare(digits: str) -> str:
    """With no sign, unit or separator to mark it as a quantity, it may be a year or a code."""
    if digits in _EMERGENCY_NUMBERS or (len(digits) > 4 and not digits.endswith("000")):
        return _digit_by_digit(digits)
    if len(digits) == 4 and int(digits) in _YEARS:
        return _spelled(int(digits), "numbering-year")
    return _whole(digits)


def _quantity(number: re.Match[str]) -> str:
    digits, decimals, scale = number["whole"].replace(",", "") or "0", number["decimals"], number["scale"]
    words = _whole(digits, "ordinal-verbose" if number["ordinal"] else "cardinal-verbose")
    unit = _CURRENCIES.get(number["currency"], "")
    if unit and decimals and len(decimals) == 2 and not scale:
        cents = _spelled(int(decimals)) if int(decimals) else ""
        return f"{words} {unit}{'s' * (digits != '1')} {cents}"
    words += (f" point {_digit_by_digit(decimals)}" if decimals else "") + (scale or "")
    if unit:
        words += f" {unit}{'s' * (words != 'one')}"
    return words + (" percent" if number["percent"] else "")


def _whole(digits: str, rules: str = "cardinal-verbose") -> str:
    if digits.startswith("0") or len(digits) > _LONGEST_NUMBER:
        return _digit_by_digit(digits)
    return _spelled(int(digits), rules)


def _digit_by_digit(digits: str) -> str:
    return " ".join(_spelled(int(digit)) for digit in digits)


@lru_cache(maxsize=4096)
def _spelled(number: int, rules: str = "cardinal-verbose") -> str:
    """`rules` names one of CLDR's spell-out rule sets."""
    return _english().format_number(number, ruleset_names=[f"spellout-{rules}"]).text


@cache
def _english() -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine  # slow to import, and rarely needed

    return RbnfEngine.for_language("en")

"""What is said, from a clip's `.txt`: plain text, LRS's fields, or lines with times in front."""

import re

from vsr_runtime.errors import LabelError

ALIGN_PAUSES = ("sil", "sp")
_FIELD = re.compile(r"([A-Za-z][A-Za-z ]{0,30}):\s+(.*)")
_LRS_NOISE = re.compile(r"\{[A-Z]+\}")
_TIME = r"\d+(?::\d\d){0,2}(?:[.,]\d+)?s?"
# Nobody says a time of day like this. A bare 7:05 may well be spoken, so it stays.
_OFFSET = r"(?:00?:\d\d|\d+:\d\d:\d\d|\d+:\d\d(?=[.,]\d))(?:[.,]\d+)?"
_TO = r"\s*(?:-+>|[-\u2013,])\s*|\s+"
_TIMES_IN_FRONT = re.compile(
    rf"""(?:
        [\[(]\s*(?=\d+[:.,]){_TIME}(?:(?:{_TO}){_TIME})?\s*[\])]  # [00:00.000 --> 00:02.000], (0:01)
      | {_TIME}\s*-->\s*{_TIME}(?:\s+\w+:\S+)*                    # a SubRip or WebVTT cue, with its settings
      | {_OFFSET}(?:(?:{_TO}){_OFFSET})?(?!:?\d)                  # 0:01, 00:00:01 - 00:00:03
      | \d+\.\d+s?(?:{_TO})\d+\.\d+s?(?![\d.])                    # Audacity's seconds
      | \d+\s+\d{{4,}}\s                                          # TIMIT's and GRID's samples
    )[\s:-]*""",
    re.VERBOSE,
)


def said_in(text: str) -> str:
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    fields = [field for line in lines if (field := _FIELD.fullmatch(line))]
    # A lone "Text: call me" in lower case may be a command. LRS always adds Conf, and writes in capitals.
    said = [field[2] for field in fields if field[1].lower() == "text"]
    if said and (len(lines) > 1 or said[0].isupper()):
        return _LRS_NOISE.sub("", " ".join(said))
    if len(fields) == len(lines) > 1:
        raise LabelError(f"its .txt has fields such as {fields[0][1]!r}, but no `Text:`. Write what is said.")
    # A cue's number stands on the line before its times.
    lines = [
        line
        for line, following in zip(lines, [*lines[1:], ""], strict=False)
        if not (line.isdecimal() and "-->" in following) and not line.startswith("WEBVTT")
    ]
    return " ".join(map(_without_times, lines))


def _without_times(line: str) -> str:
    if not (times := _TIMES_IN_FRONT.match(line)):
        return line
    said = line[times.end() :]
    return "" if said in ALIGN_PAUSES else said

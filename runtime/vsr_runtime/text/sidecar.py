"""What is said, from a clip's `.txt`: plain text, LRS's fields, lines with times in front, or subtitles."""

import re

from vsr_runtime.errors import LabelError
from vsr_runtime.text.captions import read_cues
from vsr_runtime.text.markup import label_text, transcript_texts

_FIELD = re.compile(r"([A-Za-z][A-Za-z ]{0,30}):\s+(.*)")
_LRS_NOISE = re.compile(r"\{[A-Z]+\}")
_SUBTITLES = re.compile(r"WEBVTT|\d+\n[\d:]{8}[.,]\d+ --> [\d:]{8}[.,]\d")
_TIME = r"\d+(?::\d\d){0,2}(?:[.,]\d+)?s?"
# Nobody says a time of day like this. A bare 7:05 may well be spoken, so it stays.
_OFFSET = r"(?:00?:\d\d|\d+:\d\d:\d\d|\d+:\d\d(?=[.,]\d))(?:[.,]\d+)?"
_TO = r"\ ?(?:-+>|[-\u2013,])\ ?|\ "
_TIMES_IN_FRONT = re.compile(
    rf"""^(?:
        [\[(]\ ?(?=\d+[:.,]){_TIME}(?:(?:{_TO}){_TIME})?\ ?[\])]  # [00:00.000 --> 00:02.000], (0:01)
      | (?:\d+\n)?{_TIME}\ ?-->\ ?{_TIME}(?:\ \w+:\S+)*           # a cue's number, times and settings
      | {_OFFSET}(?:(?:{_TO}){_OFFSET})?(?!:?\d)                  # 0:01, 00:00:01 - 00:00:03
      | \d+\.\d+s?(?:{_TO})\d+\.\d+s?(?![\d.])                    # Audacity's seconds
      | \d+\ \d{{4,}}\                                            # TIMIT's and GRID's samples
    )[\ :-]*(?:(?:sil|sp)$)?""",
    re.VERBOSE | re.MULTILINE,
)


def said_in(text: str) -> str:
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    if _SUBTITLES.match("\n".join(lines[:2])):
        return " ".join(cue.text for cue in read_cues(text))
    fields = [field for line in lines if (field := _FIELD.fullmatch(line))]
    # A lone "Text: call me" in lower case may be a command. LRS always adds Conf, and writes in capitals.
    said = [field[2] for field in fields if field[1].lower() == "text"]
    if said and (len(lines) > 1 or said[0].isupper()):
        return _LRS_NOISE.sub("", " ".join(said))
    untimed, times = _TIMES_IN_FRONT.subn("", "\n".join(lines))
    spoken = transcript_texts([untimed])[0] if times or len(lines) > 1 else label_text(untimed)
    if len(fields) == len(lines) > 1 and spoken.startswith(f"{fields[0][1]}:"):
        raise LabelError(f"its .txt has fields such as {fields[0][1]!r}, but no `Text:`. Write what is said.")
    return spoken

"""What a label holds besides speech: styling, speaker tags and sound tags.

A one-line label may be a user's own phrase, such as "Call Mum (mobile)" or "Note: milk", so it loses only
what nobody says. Subtitles and transcripts also lose what their conventions mark as unspoken.
"""

import html
import re
from collections import Counter
from collections.abc import Sequence

_SOUNDS = (
    r"applau\w+|laugh\w*|chuckl\w+|cough\w*|sigh(?:s|ing)?|gasps?|sniffs?|clear\w+.throat|breath(?:s|es|ing)"
    r"|\w*audible|unintelligible|indistinct\w*|crosstalk|foreign|unk|blank.audio|no.speech|_+|(?:in|ex)hales?"
    r"|cheer(?:s|ing)|music|noise|silence|pause|sound|clapping"
)
_NAMES_A_SOUND = rf"(?=[^\[\]()<>{{}}*]{{0,60}}\b(?:{_SOUNDS})\b)"
_SPEAKER = r"(?:speaker|spk)[ _]?(?:\d+|turn|[a-z]\b)"
_STYLING = re.compile(
    r"""</?(?:[ibusvc]|em|strong|font|span|p|lang|ruby)(?:[ .][^<>]*)?>  # HTML and WebVTT
    | <rt>[^<>]*(?:</rt>)? | <[\d:.]{8,}>                                    # a reading aid, a word's time
    | \{\\[^{}]*\} | \x1b\[[\d;]*m | (?<!\w)(?:>|&gt;){2,}\ ?                # SubStation, ANSI, new turn""",
    re.IGNORECASE | re.VERBOSE,
)
_NEVER_SAID = re.compile(
    rf"""<br\ ?/?> | \\(?-i:N) | [\u266a-\u266c]                      # line breaks and musical notes
    | [\[(]{_SPEAKER}[\])]:? | ^\W{{0,3}}{_SPEAKER}\ ?:               # [SPEAKER_00]:, Speaker 1:
    | [\[<{{*]{_NAMES_A_SOUND}[^\[\]<>{{}}*]*[\]>}}*] | \[_[\w\ ]+\]  # [Music], <unk>, [_BEG_]
    | ^\ *\({_NAMES_A_SOUND}[^()]*\)  # only in front: after other words, it may be "Volume (music)".""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# Unlike "(music)" or "(kids)", these cannot be part of a command.
_SOUND_EVENT = re.compile(
    r"[\[(](?=[^\[\]()]{0,60}\b(?:laugh|chuckl|cough|sigh|gasp|sniff|sneez|groan|whisper|ring|slam|knock|bark"
    r"|beep|buzz|creak)(?:e?s|ing|ter)\b)[^\[\]()]*[\])]",
    re.IGNORECASE,
)
# Round brackets after other words count if they end as "(door closes)" does, but not "Volume (less)".
_UNSPOKEN_IN_TRANSCRIPTS = re.compile(
    rf"""\[[^\[\]]*\]:? | (?:^[-\ ]*|(?<=[.!?]\ ))\([^()]*\):? | \([^()]*\)(?=:) | ^\*[^*\n]*\*$  # a tag
    | \((?:(?i:{_NAMES_A_SOUND})|(?=[^()]*\b[a-z]+(?:(?<!s)s|ing|ly)\)|[^()a-z\d]*\)))[^()]*\)
    | </?(?!(?i:br)\b)[a-zA-Z][^<>]*> | \{{/?[a-zA-Z](?::[^{{}}]*)?\}}    # any tag but a line break
    | ^(?:-\ ?)?[\u266a-\u266c]\ ?\w[^\u266a-\u266c\n]*\n.*[\u266a-\u266c]$  # lyrics on two lines
    | ^(?:-\ ?)?(?:[\u266a-\u266c].* | \#\ .*\#$) | ^-\                   # lyrics, a new turn""",
    re.MULTILINE | re.VERBOSE,
)
_OPENED, _CLOSED = re.compile(r"\[[^\[\]]*\Z"), re.compile(r"[^\[\]]*\]")
_TITLES = r"(?<![.!?] )(?:(?:[A-Z]{1,4}|Dr|Mrs?|Ms|Prof)\. ?){1,2}"
_NAME = re.compile(
    rf"(?:^|(?<=[.!?] ))(?:- ?)?((?:{_TITLES})?[^\W\d_a-z][\w'-]*(?: [^\W_a-z][\w'-]*){{0,2}}) ?:(?:\s|$)",
    re.MULTILINE,
)
_DISPLAY_NAME = re.compile(r"([^\W\d][^\s:!?]*(?: [^\s:!?]+){0,3}) ?: ")
_COMMAND = re.compile(r"(?![A-Z]{3})[^:\n]+: [a-z\d]+|[A-Z]{2}: [a-z].*")  # Lights: on, TV: volume up


def label_text(written: str) -> str:
    """Entities are decoded last, so that they can stand for markup that is meant as text."""
    text = _NEVER_SAID.sub(" ", _STYLING.sub("", written))
    return " ".join(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text).split())


def without_sounds(written: str) -> str:
    return label_text(_SOUND_EVENT.sub(" ", written))


def escape_markup(text: str) -> str:
    """How to write a label so that `label_text` gives it back."""
    if label_text(text) == " ".join(text.split()):
        return text
    return re.sub(r"[^\w\s]", lambda mark: f"&#{ord(mark[0])};", text)


def may_hold_markup(text: str) -> bool:
    return bool(_NAME.match(text) or re.search(r"[\[(<{]", text))


def transcript_texts(parts: Sequence[str]) -> list[str]:
    """A name before a colon is a speaker tag if its capitals stand out, or some name opens several sentences.

    Where everything is in capitals, a name has one or two words.
    """
    parts = [_UNSPOKEN_IN_TRANSCRIPTS.sub("", _SOUND_EVENT.sub("", _STYLING.sub("", part))) for part in parts]
    for first in range(len(parts) - 1):  # brackets that open in one cue and close in the next
        if (opened := _OPENED.search(parts[first])) and (closed := _CLOSED.match(parts[first + 1])):
            parts[first : first + 2] = parts[first][: opened.start()], parts[first + 1][closed.end() :]
    sentences = {part for part in parts if part.strip() and not _COMMAND.fullmatch(part.strip())}
    lines = {line for part in sentences for line in part.splitlines()}
    displayed = _display_names(sentences, set(parts))
    tags = [tag for line in lines for tag in _NAME.finditer(line)]
    names = Counter(tag[1] for tag in tags if tag.string[tag.end() : tag.end() + 1].isupper())
    tagged, has_case = any(count > 1 for count in names.values()), any(map(str.islower, "".join(parts)))
    capitals = {tag[1] for tag in tags if tag[1].isupper()}

    def without_speaker(tag: re.Match[str]) -> str:
        name = tag[1]
        is_speaker = tagged or name in capitals if has_case else names[name] > 1 or len(name.split()) < 3
        return "" if is_speaker else tag[0]

    # The space keeps what follows a display name from being taken for another name.
    parts = [_DISPLAY_NAME.sub(" ", part, 1) if _opener(part) in displayed else part for part in parts]
    return [label_text(_NAME.sub(without_speaker, part)) for part in parts]


def _opener(part: str) -> str:
    return tag[1] if (tag := _DISPLAY_NAME.match(part)) else ""


def _display_names(sentences: set[str], parts: set[str]) -> set[str]:
    """Meeting software opens nearly every cue with a name, in a case that no sentence would start with."""
    counts = Counter(filter(None, map(_opener, sentences)))
    openers, named = set(counts), counts.total()
    spelled_as_names = any(name not in (name.capitalize(), name.upper()) for name in openers)
    recur = sum(_opener(part) in openers for part in parts) > len(openers)
    return openers if spelled_as_names and recur and named > max(len(sentences) / 2, 1) else set()

"""SubRip and WebVTT subtitles as utterances: what is said, once, and when."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vsr_runtime.errors import LabelError
from vsr_runtime.text.markup import label_text, transcript_texts, without_sounds
from vsr_runtime.text.normalisation import spoken_words

LONGEST_SECONDS, PAUSE_SECONDS = 12.0, 0.5
_CHARACTERS_PER_SECOND, _MOST_ROLLING_LINES = 15, 4
_FLASH_SECONDS, _LONGEST_WORD_SECONDS = 0.05, 1.0
_WORD_START = re.compile(r"<((?:\d{1,4}:)?\d\d:\d\d\.\d+)>")
_TIME = r"((?:\d{1,4}:)?\d\d?:\d\d?(?:[.,]\d+)?)"
_TIMES = re.compile(rf"{_TIME} ?--> ?{_TIME}(?!\S)")
_MEANT_AS_TIMES = re.compile(rf"(?=.*\d:\d).*-->|(?=[\d:]+[.,]\d){_TIME}[^\w<]+\d+:\d")
_NUMBER = re.compile(r"^\d{1,9}(?=\n.*-->)|(?:\A|(?<=\n\n))\d{1,9}(?=\n\n.*-->)", re.MULTILINE)
_LONE_NUMBER = re.compile(r"(?<=\n\n)\d{1,9}$", re.MULTILINE)
_NO_CUE = r"WEBVTT|NOTE\b|STYLE$|REGION$"
# A cue runs on over blank lines, up to the next times, their identifier, or a block of another kind.
_CUE = r"(?m)^.*-->.*(?:\n+(?!.*-->|(?:(?<=\n\n)|(?<=\n \n)(?=.*\d)).+\n.*-->|(?<=\n\n)(?:{})).+)*"


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    overlaps: bool = False
    """It was still shown, and at a usual pace still being said, when the next one began."""
    written: str = ""
    """The text with the names and brackets that only convention marks as unspoken."""

    @property
    def speech_seconds(self) -> float:
        """At a usual pace. A cue often stays on the screen after its speech has ended."""
        return min(self.end - self.start, len(self.text) / _CHARACTERS_PER_SECOND)


def read_cues(subtitles: str) -> list[Cue]:
    """In order, without markup or overlaps. Where the file times each word, a cue is a word."""
    cues = list(_pieces(subtitles))
    texts = transcript_texts([cue.text for cue in cues])
    cues = [cue._replace(text=text) for cue, text in zip(cues, texts, strict=True) if spoken_words(text)]
    cues.sort(key=lambda cue: cue.start)
    following = [*(cue.start for cue in cues[1:]), float("inf")]
    return [
        cue._replace(
            end=min(cue.end, start), overlaps=cue.start + cue.speech_seconds > start + _FLASH_SECONDS
        )
        for cue, start in zip(cues, following, strict=False)
    ]


def utterances_of(cues: list[Cue]) -> Iterator[tuple[tuple[float, float], tuple[Cue, ...]]]:
    """Cues join where a sentence runs on without a pause. A span takes in some of the rest on each side."""
    first, earliest = 0, 0.0
    for end, (cue, following) in enumerate(zip(cues, [*cues[1:], None], strict=False), start=1):
        if following and following.end - cues[first].start <= LONGEST_SECONDS:
            ends_sentence = cue.text.rstrip("\"'\u201d").endswith(tuple(".!?")) and not cue.overlaps
            if not ends_sentence and following.start - cue.start - cue.speech_seconds < PAUSE_SECONDS:
                continue
        halfway = (cue.end + following.start) / 2 if following else float("inf")
        span = max(cues[first].start - PAUSE_SECONDS, earliest), min(cue.end + PAUSE_SECONDS, halfway)
        yield (round(span[0], 3), round(span[1], 3)), tuple(cues[first:end])
        first, earliest = end, halfway


def _pieces(subtitles: str) -> Iterator[Cue]:
    for start, end, text, *_ in _without_repeats(subtitles):
        pieces = _WORD_START.split(text)
        texts, starts = pieces[::2], list(map(_seconds, pieces[1::2]))
        for begins, ends, piece in zip([start, *starts], [*starts, end], texts, strict=True):
            latest = begins + _LONGEST_WORD_SECONDS * len(piece.split()) if starts else ends
            yield Cue(begins, max(min(ends, latest), begins), piece, written=without_sounds(piece))


def _without_repeats(subtitles: str) -> list[Cue]:
    """Rolling captions show a line again above the next, and karaoke shows it again for each word."""
    cues, shown, styled, shown_until = list[Cue](), list[str](), "", 0.0
    distinct = {(cue.start, label_text(cue.text)): cue for cue in _parsed(subtitles)}
    for start, end, text, *_ in sorted(distinct.values(), key=lambda cue: cue.start):
        lines, lasts = text.splitlines(), end - start > _FLASH_SECONDS
        plain = list(map(label_text, lines))
        # A cue that lasts has something new to say, and all of it is new after an empty screen.
        most = 0 if lasts and start - shown_until >= PAUSE_SECONDS else len(plain) - lasts
        counts = range(min(most, _MOST_ROLLING_LINES), 0, -1)
        repeated = next((count for count in counts if plain[:count] == shown[-count:]), 0)
        if cues and plain == shown and "<u>" in text + styled and start - cues[-1].end < _FLASH_SECONDS:
            cues[-1] = cues[-1]._replace(end=end)
        elif lines[repeated:]:
            cues.append(Cue(start, end, "\n".join(lines[repeated:])))
        shown, styled, shown_until = plain, text, end
    return cues


def _parsed(subtitles: str) -> Iterator[Cue]:
    """Every dialect is respelled as WebVTT line for line, so that the parser's line numbers hold."""
    import webvtt  # slow to import, and rarely needed

    text = "\n".join(map(_respelled, re.sub("[\ufeff\x1a]", "", subtitles).splitlines()))
    if text[: text.find("-->")].rpartition("\n")[0].strip().rpartition("\n")[2].isdigit():
        # The next cue's number with no times under it would run on as words of the cue before.
        numbers = {str(int(number) + 1) for number in _NUMBER.findall(text)}
        text = _LONE_NUMBER.sub(lambda one: "--> " * (one[0] in numbers) + one[0], _NUMBER.sub("", text))
    text = re.sub(_CUE.format(_NO_CUE if "WEBVTT" in text else "$"), _blank_lines_last, text)
    parsed = webvtt.WebVTT.from_string(f"WEBVTT\n\n{text}")
    for issue in parsed.parse_issues:
        first, *rest = "\n".join(issue.lines).strip().split("\n")
        if first and (not re.match(_NO_CUE, first) or "-->" in "".join(rest)):
            raise LabelError(f"some cues are not SubRip or WebVTT. Check the one in line {issue.line - 2}.")
    if not parsed.captions:
        raise LabelError("there are no cues. Export the subtitles again, or remove the file.")
    for caption in parsed.captions:
        start, end = (time.in_milliseconds() / 1000 for time in (caption.start_time, caption.end_time))
        if end < start:
            raise LabelError(f"the cue at {caption.start} ends before it starts. Correct its times.")
        yield Cue(start, end, caption.raw_text.strip())


def _respelled(line: str) -> str:
    """Only times keep an arrow. Damaged ones get one in front, so that the parser reports them."""
    line = " ".join(line.replace("\\h", " ").split()) or (line and " ")
    if times := _TIMES.match(line):
        seconds = (round(_seconds(time), 3) for time in times.groups())
        return " --> ".join(f"{at // 3600:02.0f}:{at // 60 % 60:02.0f}:{at % 60:06.3f}" for at in seconds)
    is_damaged = _MEANT_AS_TIMES.match(line) and not line.startswith("NOTE")
    return f"--> {line}" if is_damaged else line.replace("-->", "--&gt;")


def _blank_lines_last(cue: re.Match[str]) -> str:
    return "\n".join(sorted((line.strip() for line in cue[0].split("\n")), key=lambda line: not line))


def _seconds(time: str) -> float:
    """Some writers round up to 1000 ms without carrying."""
    parts = time.removesuffix(",1000").replace(",", ".").split(":")[::-1]
    return time.endswith(",1000") + sum(float(part) * 60.0**place for place, part in enumerate(parts))

"""SubRip and WebVTT subtitles as utterances: what is said, once, and when."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from vsr_runtime.errors import LabelError
from vsr_runtime.text.markup import transcript_texts
from vsr_runtime.text.normalisation import spoken_words

LONGEST_SECONDS, PAUSE_SECONDS = 12.0, 0.5
_CHARACTERS_PER_SECOND, _MOST_ROLLING_LINES = 15, 4
_FLASH_SECONDS, _LONGEST_WORD_SECONDS = 0.05, 1.0
_WORD_START = re.compile(r"<(?:(\d{1,4}):)?(\d\d):(\d\d\.\d+)>")
_TIMES_OF_A_TEXT = re.compile(r"^((?!NOTE)(?=.*-->).*\n)\n*(?!NOTE|(?:.+\n)?.*-->)(?=.)", re.MULTILINE)


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    overlaps: bool = False
    """It was still shown, and at a usual pace still being said, when the next one began."""

    @property
    def speech_seconds(self) -> float:
        """At a usual pace. A cue often stays on the screen after its speech has ended."""
        return min(self.end - self.start, len(self.text) / _CHARACTERS_PER_SECOND)


def read_cues(subtitles: str) -> list[Cue]:
    """In order, without markup or overlaps. Where the file times each word, a cue is a word."""
    cues = list(_pieces("\n".join(" ".join(line.split()) for line in subtitles.strip().splitlines())))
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
    for start, end, text, _ in _without_repeats(subtitles):
        texts, stamps = _WORD_START.split(text)[::4], _WORD_START.findall(text)
        starts = [3600 * int(hours or 0) + 60 * int(minutes) + float(rest) for hours, minutes, rest in stamps]
        for begins, ends, piece in zip([start, *starts], [*starts, end], texts, strict=True):
            latest = begins + _LONGEST_WORD_SECONDS * len(piece.split()) if stamps else ends
            yield Cue(begins, max(min(ends, latest), begins), piece)


def _without_repeats(subtitles: str) -> list[Cue]:
    """Rolling captions show a line again above the next, and karaoke shows it again for each word."""
    import webvtt  # slow to import, and rarely needed

    kind = "vtt" if subtitles.startswith("WEBVTT") else "srt"
    # Rolling captions may open with an empty line, which would end the cue.
    subtitles, expected = _TIMES_OF_A_TEXT.subn(r"\1", subtitles)
    try:
        captions = webvtt.WebVTT.from_buffer(subtitles.split("\n"), kind).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError):
        captions = []
    # The parser passes over a cue that it cannot read.
    if not captions or sum(any(one.lines) for one in captions) < expected:
        raise LabelError("some cues are not SubRip or WebVTT. Check their numbers, times and blank lines.")
    cues, shown, styled = list[Cue](), list[str](), list[str]()
    for caption in captions:
        start, end = (time.in_milliseconds() / 1000 for time in (caption.start_time, caption.end_time))
        if end < start:
            raise LabelError(f"the cue at {caption.start} ends before it starts. Correct its times.")
        plain = [" ".join(line.split()) for line in caption.text.splitlines()]
        # The parser escapes SubRip's text, though its writers put entities and tags in it as in WebVTT.
        lines = list(map(html.unescape, caption.lines)) if kind == "srt" else caption.lines
        # A cue that lasts has something new to say, even if that is the same words again.
        most = min(len(plain) - (end - start > _FLASH_SECONDS), _MOST_ROLLING_LINES)
        repeated = next((count for count in range(most, 0, -1) if plain[:count] == shown[-count:]), 0)
        highlighted_again = plain == shown and "<u>" in "".join(lines + styled)
        if cues and highlighted_again and start - cues[-1].end < _FLASH_SECONDS:
            cues[-1] = cues[-1]._replace(end=end)
        elif lines[repeated:]:
            cues.append(Cue(start, end, "\n".join(lines[repeated:])))
        shown, styled = plain, lines
    return cues

"""A transcript as SubRip or WebVTT."""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence

from vsr_runtime.decoding.transcript import Transcript, Update, Word, for_display

_LINE, _LONGEST_SECONDS, _PAUSE_SECONDS = 42, 6.0, 0.7
_SHORTEST_SECONDS = 1.0
# SubRip has no escapes. An invisible word joiner keeps players from seeing a tag or a timing.
_SUBRIP_MARKUP = re.compile(r"([<{&\\]|--(?=>))")
Cue = tuple[float, float, str]


def to_srt(result: Transcript | Update) -> str:
    """The result as SubRip subtitles."""
    return "\n".join(
        f"{number}\n{_timing(start, end, ',')}\n" + _SUBRIP_MARKUP.sub("\\1\u2060", text) + "\n"
        for number, (start, end, text) in enumerate(_cues(result), start=1)
    )


def to_vtt(result: Transcript | Update) -> str:
    """The result as WebVTT subtitles."""
    cues = (f"{_timing(start, end, '.')}\n{html.escape(text, False)}\n" for start, end, text in _cues(result))
    return "\n".join(["WEBVTT\n", *cues])


def _cues(result: Transcript | Update) -> list[Cue]:
    """Each stays long enough to be read, unless the next comes."""
    utterances: Sequence[Transcript | Update] = result.utterances or [result]
    cues = [cue for one in utterances if one.words for cue in _cues_of(for_display(one))]
    limits = [start for start, _, _ in cues[1:]] + [float("inf")]
    return [
        (start, min(max(end, start + _SHORTEST_SECONDS), limit), "\n".join(textwrap.wrap(text, _LINE)))
        for (start, end, text), limit in zip(cues, limits, strict=False)
    ]


def _cues_of(utterance: Transcript) -> Iterator[Cue]:
    words = utterance.words
    if utterance.text != _plain(words):  # a phrase, as the user spelled it
        yield words[0].start, words[-1].end, " ".join(utterance.text.split())
        return
    first = 0
    for index in range(1, len(words) + 1):
        if index == len(words) or _is_too_much(words[first : index + 1]):
            yield words[first].start, words[index - 1].end, _plain(words[first:index])
            first = index


def _is_too_much(words: Sequence[Word]) -> bool:
    paused = words[-1].start - words[-2].end > _PAUSE_SECONDS
    too_long = words[-1].end - words[0].start > _LONGEST_SECONDS
    return paused or too_long or len(textwrap.wrap(_plain(words), _LINE)) > 2


def _plain(words: Sequence[Word]) -> str:
    return " ".join(word.word for word in words)


def _timing(start: float, end: float, point: str) -> str:
    times = (round(1000 * seconds) for seconds in (start, end))
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"
        for ms in times
    )

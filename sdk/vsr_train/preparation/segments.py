"""Chooses the clips of a recording: where the speech and a readable, moving mouth meet."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.endpointer import Endpointer, Endpointing
from vsr_runtime.text.captions import LONGEST_SECONDS, PAUSE_SECONDS, Cue, utterances_of
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.movement import FEWEST_MOVING_FRAMES
from vsr_runtime.vision.video import Span
from vsr_train.preparation.shots import FaceTrack

_MARGIN = 0.5
_FEWEST_FRAMES = 10
# Speakers' lips move in 0.45 of their words' frames or more, and lips at rest in about 0.2.
_LEAST_MOVING_SHARE = 0.35
# Word times are no more exact than this.
_SLACK_SECONDS = 0.04


@dataclass(frozen=True)
class Utterance:
    """Times are seconds of the recording."""

    span: Span
    text: str = ""
    word_times: tuple[Span, ...] | None = None
    doubt: str = ""
    timed_by_cue: bool = False
    """Whether each word has the times of its whole subtitle, which say only where it may be cut."""


@dataclass(frozen=True)
class Segment:
    first: int
    end: int
    said: Utterance
    box: tuple[float, float, float, float]
    """Left, top, right and bottom of everywhere that the face goes."""


def tracks_during(span: Span, tracks: Sequence[FaceTrack]) -> Iterator[FaceTrack]:
    first = bisect_right(tracks, span[0] * FPS, key=lambda track: track.end)
    later = (tracks[index] for index in range(first, len(tracks)))
    return takewhile(lambda track: track.start < span[1] * FPS, later)


def lips_move_during(span: Span, tracks: Sequence[FaceTrack]) -> bool:
    return any(sum(_moving(track, span)) >= FEWEST_MOVING_FRAMES for track in tracks_during(span, tracks))


def outruns(utterance: Utterance, seconds: float) -> bool:
    return any(end > seconds + _SLACK_SECONDS for _, end in utterance.word_times or ())


def segments_of(utterance: Utterance, tracks: Sequence[FaceTrack]) -> Iterator[Segment]:
    """One for each track that shows some of the words being said. No clip holds part of a word."""
    for track in tracks_during(utterance.span, tracks):
        said = _part_within(utterance, track.start / FPS, track.end / FPS)
        if said is None:
            continue
        first, end = max(round(said.span[0] * FPS), track.start), min(round(said.span[1] * FPS), track.end)
        if end - first < _FEWEST_FRAMES or not _is_speaking(track, said):
            continue
        x, y, side = np.array(track.regions[first - track.start : end - track.start]).T
        low, high = np.nanmin([x - side / 2, y - side / 2], 1), np.nanmax([x + side / 2, y + side / 2], 1)
        yield Segment(first, end, said, (low[0], low[1], high[0], high[1]))


def _part_within(utterance: Utterance, start: float, end: float) -> Utterance | None:
    span, times = utterance.span, utterance.word_times
    if times is None:
        whole = start - _SLACK_SECONDS <= span[0] and span[1] <= end + _SLACK_SECONDS
        doubt = utterance.doubt or ("" if whole else "the face shows for only part of the speech")
        return replace(utterance, span=(max(start, span[0]), min(end, span[1])), doubt=doubt)
    shown = [
        index
        for index, (begins, ends) in enumerate(times)
        if start - _SLACK_SECONDS <= begins < end and start < ends <= end + _SLACK_SECONDS
    ]
    return _words_between(utterance, shown[0], shown[-1] + 1, share=1.0) if shown else None


def _words_between(utterance: Utterance, first: int, end: int, share: float) -> Utterance:
    """It takes up to `share` of the pause to each word that is left out."""
    times = utterance.word_times or ()
    (start, stop), begins, ends = utterance.span, times[first][0], times[end - 1][1]
    if first:
        start = begins - share * max(begins - times[first - 1][1], 0)
    if end < len(times):
        stop = ends + share * max(times[end][0] - ends, 0)
    text = utterance.text if end - first == len(times) else " ".join(spoken_words(utterance.text)[first:end])
    span = max(start, begins - _MARGIN), min(stop, ends + _MARGIN)
    return replace(utterance, span=span, text=text, word_times=times[first:end])


def _moving(track: FaceTrack, span: Span) -> list[bool]:
    return track.moving[
        max(round(span[0] * FPS) - track.start, 0) : max(round(span[1] * FPS) - track.start, 0)
    ]


def _is_speaking(track: FaceTrack, said: Utterance) -> bool:
    moving = [
        moves for span in dict.fromkeys(said.word_times or [said.span]) for moves in _moving(track, span)
    ]
    spoken = len(moving) if said.word_times else 0.0
    if said.timed_by_cue:
        spoken = min(spoken, Cue(*said.span, said.text).speech_seconds * FPS)
    return sum(moving) >= max(_LEAST_MOVING_SHARE * spoken, FEWEST_MOVING_FRAMES)


def between_cues(cues: Sequence[Cue], seconds: float) -> Iterator[Utterance]:
    """A recording of so many `seconds`, cut by its subtitles. The last of those may outlast it."""
    for span, own in utterances_of(list(cues)):
        ends = [min(cue.end, seconds) if cue.start + cue.speech_seconds < seconds else cue.end for cue in own]
        times = [(cue.start, end) for cue, end in zip(own, ends, strict=True) for _ in spoken_words(cue.text)]
        text = " ".join(cue.text for cue in own)
        if len(times) != len(spoken_words(text)):  # "$5" and "million" are other words apart
            times = [(own[0].start, ends[-1])] * len(spoken_words(text))
        yield Utterance(span, text, tuple(times), timed_by_cue=not 1 < len(set(times)) == len(times))


def between_pauses(text: str, word_times: tuple[Span, ...]) -> Iterator[Utterance]:
    """A long labelled recording, cut at its pauses. Unbroken speech is cut at its widest gap."""
    whole, starts, ends = Utterance((0, math.inf), text, word_times), *np.array(word_times).T
    pauses, first = np.concatenate([starts[1:] - ends[:-1], [np.inf]]), 0
    while first < len(word_times):
        fitting = pauses[
            first : max(int(ends.searchsorted(starts[first] + LONGEST_SECONDS, "right")), first + 1)
        ]
        # Of equal gaps the last, so that speech with none is not cut after every word.
        widest = len(fitting) - 1 - int(fitting[::-1].round(2).argmax())
        end = first + 1 + int(min([widest, *np.flatnonzero(fitting >= PAUSE_SECONDS)]))
        yield _words_between(whole, first, end, share=0.5)
        first = end


def between_rests(tracks: Sequence[FaceTrack], doubt: str) -> Iterator[Utterance]:
    """With nothing to hear, the lips alone say where speech starts and ends."""
    for track in tracks:
        endpointer, spans = Endpointer(Endpointing(longest=LONGEST_SECONDS)), []
        for moves in track.moving:
            if endpointer.push(moves):
                endpointer.tell(Completion.OPEN)
            spans.append(endpointer.finish() if endpointer.is_full else endpointer.take())
        for span in filter(None, [*spans, endpointer.finish()]):
            yield Utterance(((track.start + span.start) / FPS, (track.start + span.end) / FPS), doubt=doubt)

"""Reads a recording of any length, split as a stream would split it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from vsr_runtime.decoding.transcript import Transcript, Update, joined
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.clip_reader import ClipReader
from vsr_runtime.streaming.endpointer import WINDOW, Endpointer, Pace
from vsr_runtime.streaming.stream_state import StreamState
from vsr_runtime.vision.gaps import bridge_gaps, error_of
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import Problem

_LONGEST_COMMAND = 8 * FPS
_UNHURRIED = Pace(partials=False, skips_passes=True)


def read_mouth_frames(reader: ClipReader, mouth_frames: Iterator[MouthFrame], spec: CropSpec) -> Transcript:
    """A short clip is one utterance, so a gap in it is an error. In a long one it is an event."""
    opening = list(islice(mouth_frames, _in_one_piece(reader) + 1))
    if len(opening) <= _in_one_piece(reader):
        return read_lips(reader, bridge_gaps(opening, spec))
    return joined(
        list(updates_in(chain(opening, mouth_frames), StreamState(reader, spec, _UNHURRIED))),
        reader.calibrated,
    )


def read_lips(reader: ClipReader, clip: LipClip) -> Transcript:
    if len(clip) <= _in_one_piece(reader):
        finals = reader.utterances(clip)
        return Transcript(**finals[0].values()) if len(finals) == 1 else joined(finals, reader.calibrated)
    endpointer, finals = Endpointer(reader, clip.spec, _UNHURRIED, clip.start, after_gap=False), []
    for crop in clip.crops:
        endpointer.push(crop)
        finals += endpointer.advance()
    return joined(finals + endpointer.finish(), reader.calibrated)


def updates_in(mouth_frames: Iterable[MouthFrame], state: StreamState) -> Iterator[Update]:
    """Raises at the end if the mouth could never be read."""
    problems: Counter[Problem | None] = Counter()
    for tick, mouth_frame in enumerate(mouth_frames):
        problems[mouth_frame.problem] += 1
        yield from state.push(tick / FPS, mouth_frame) + state.advance()
    yield from state.stop()
    if problems[None] < min(FPS, problems.total() / 3):
        raise error_of(list(problems.elements()), " throughout")


def _in_one_piece(reader: ClipReader) -> int:
    return _LONGEST_COMMAND if reader.graph.is_closed else WINDOW

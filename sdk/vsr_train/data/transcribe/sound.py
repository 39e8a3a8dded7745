"""A video's sound track, and where in it someone speaks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.errors import VideoError
from vsr_runtime.vision.video import Span, first_moment, open_media, video_stream

RATE = 16_000
STEP_SECONDS = 0.02
"""Also the step of Whisper's encoder."""
_STEP = round(RATE * STEP_SECONDS)
_PAUSE, _MARGIN, _SHORTEST, _LONGEST = 0.5, 0.5, 0.15, 12.0
_SILENCE_DB, _LEAST_CONTRAST_DB, _RANGE_DB = -65.0, 10.0, 30.0
_PAUSE_AT_A_CUT = 0.2
_DRIFT_SECONDS = 0.06


def read_sound(path: Path, max_seconds: float) -> Floats:
    """Mono samples, from the moment of the first picture."""
    with open_media(path) as container:
        origin = first_moment(video_stream(container))
        if not container.streams.audio:
            raise VideoError("the clip has no label, and no sound to take one from. Write its text.")
        too_long = VideoError(f"the recordings are over the limit of {max_seconds / 60:.0f} more minutes.")
        if (container.duration or 0) / av.time_base > max_seconds:
            raise too_long
        resampler, pieces, filled = av.AudioResampler("flt", "mono", RATE), [np.zeros(0, np.float32)], 0
        for frame in container.decode(audio=0):
            # Sound that starts early or late, or drops out, must stay beside its pictures.
            gap = 0 if frame.time is None else round((frame.time - origin) * RATE) - filled
            gap = gap if abs(gap) > _DRIFT_SECONDS * RATE else 0
            if filled + gap > max_seconds * RATE:
                raise too_long
            samples = [
                np.zeros(max(gap, 0), np.float32),
                *(one.to_ndarray()[0] for one in resampler.resample(frame)),
            ]
            pieces.append(np.concatenate(samples)[max(-gap, 0) :])
            filled += len(pieces[-1])
    return np.nan_to_num(np.concatenate(pieces))


def has_sound(path: Path) -> bool:
    with open_media(path) as container:
        return bool(container.streams.audio)


def between(sound: Floats, span: Span) -> Floats:
    return sound[round(span[0] * RATE) : round(span[1] * RATE)]


def loudness_of(sound: Floats) -> Floats:
    """In decibels, for each step."""
    steps = sound[: len(sound) // _STEP * _STEP].reshape(-1, _STEP)
    return np.asarray(10 * np.log10(steps.var(axis=1) + 1e-12))


def is_loud(loudness: Floats) -> np.ndarray:
    floor, peak = np.percentile(loudness, [5, 98]) if len(loudness) else (0, 0)
    return np.asarray(loudness > max(floor + _LEAST_CONTRAST_DB, peak - _RANGE_DB, _SILENCE_DB))


def split_at_pauses(sound: Floats, cuts: Sequence[float] = ()) -> list[tuple[float, float]]:
    """The start and end of each stretch of speech, in seconds, with some of the silence around it.

    Where the picture has one of its `cuts`, which are in order, a much shorter pause will do.
    """
    loudness = loudness_of(sound)
    loud = np.flatnonzero(is_loud(loudness))
    across_a_cut = np.diff(np.searchsorted(cuts, loud * STEP_SECONDS)) > 0
    paused = np.diff(loud) * STEP_SECONDS > np.where(across_a_cut, _PAUSE_AT_A_CUT, _PAUSE)
    runs = np.split(loud, np.flatnonzero(paused) + 1)
    spoken = [run for run in runs if len(run) * STEP_SECONDS >= _SHORTEST]
    speech = [part for run in spoken for part in _short_enough(int(run[0]), int(run[-1]) + 1, loudness)]
    if not speech:
        return []
    starts, ends = np.array(speech).T * STEP_SECONDS
    halfway = (ends[:-1] + starts[1:]) / 2
    starts = np.maximum(starts - _MARGIN, [0, *halfway])
    ends = np.minimum(ends + _MARGIN, [*halfway, len(sound) / RATE])
    return list(zip(starts.round(2).tolist(), ends.round(2).tolist(), strict=True))


def _short_enough(start: int, end: int, loudness: Floats) -> Iterator[tuple[int, int]]:
    """Unbroken speech is cut where it is quietest."""
    longest = round(_LONGEST / STEP_SECONDS)
    while end - start > longest:
        first, last = start + longest // 3, min(start + longest, end - longest // 3)
        cut = first + 3 + int(np.convolve(loudness[first:last], np.ones(7), "valid").argmin())
        yield start, cut
        start = cut
    yield start, end

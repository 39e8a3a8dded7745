"""Frames at any times in, frames at 25 fps out."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_SECONDS, MAX_SOURCE_FPS, too_long
from vsr_runtime.vision.timestamps import HOLE_SECONDS, rising

Item = TypeVar("Item")
# Breaks ties the same way whatever rounding the container applied to its timestamps.
_TIE_SECONDS = 1e-4


class Resampler(Generic[Item]):
    """Gives the frame nearest to each 25 fps tick. Timestamps must rise, and the first is time zero."""

    def __init__(self, timestamp: float, frame: Item, max_seconds: float) -> None:
        self._origin, self._held, self._max_seconds = timestamp, frame, max_seconds
        self._held_time, self._step, self._tick, self._count = 0.0, 1 / FPS, 0, 0

    def push(self, timestamp: float, frame: Item) -> list[Item]:
        time, self._count = timestamp - self._origin, self._count + 1
        if time > self._max_seconds or self._count > self._max_seconds * MAX_SOURCE_FPS:
            raise too_long(self._max_seconds)
        if time <= self._held_time:
            return []
        # A hole stays one run of the same frame, so that it can be seen for what it is.
        is_hole = time - self._held_time > HOLE_SECONDS
        ticks = self._until((time - 0.5 / FPS if is_hole else (self._held_time + time) / 2) + _TIE_SECONDS)
        self._held, self._held_time, self._step = frame, time, time - self._held_time
        return ticks + self._until(min(time + _TIE_SECONDS, self._max_seconds - _TIE_SECONDS))

    def finish(self) -> list[Item]:
        return self._until(min(self._held_time + min(self._step, 2 / FPS), self._max_seconds) - _TIE_SECONDS)

    def _until(self, time: float) -> list[Item]:
        count = max(int(time * FPS) + 1 - self._tick, 0)
        self._tick += count
        return [self._held] * count


def resample(timed_frames: Iterable[tuple[float, Item]], max_seconds: float = MAX_SECONDS) -> Iterator[Item]:
    frames = rising(timed_frames)
    first = next(frames, None)
    if first is None:
        raise VideoError("there are no frames. Check the recording.")
    resampler = Resampler(*first, max_seconds)
    for timestamp, frame in frames:
        yield from resampler.push(timestamp, frame)
    yield from resampler.finish()

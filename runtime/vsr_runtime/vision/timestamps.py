"""Timestamps as cameras and files give them in, times that rise and then 25 fps ticks out."""

import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, Generic, TypeVar

from vsr_runtime.errors import VideoError
from vsr_runtime.limits import FPS, MAX_SECONDS, MAX_SOURCE_FPS, too_long

Item = TypeVar("Item")
_HOLE_SECONDS = 0.11
"""Frames further apart than this have lost some between them."""
# Times closer than this are the same, whatever rounding a container applied to them.
_TIE_SECONDS = 1e-4
# No clock in seconds gets here, and a float that did could not count frames.
_LATEST_SECONDS = 1e11
_LIKE_MILLISECONDS = 8


class Timeline(Generic[Item]):
    """A jump counts only once the next frame confirms it, so one wild timestamp costs one frame.

    After a jump ahead there is a hole. After a jump back, time goes on as if the clock had not been set.
    A frame whose timestamp repeats, or is slightly out of order, is dropped.
    """

    def __init__(self, checks_unit: bool = False) -> None:
        self._last: float | None = None
        self._unconfirmed: tuple[float, Item] | None = None
        self._offset, self._dropped = 0.0, 0
        self._checks_unit, self._previous, self._long_steps = checks_unit, math.nan, 0

    def push(self, timestamp: Any, frame: Item) -> list[tuple[float, Item]]:
        if not isinstance(timestamp, Real):
            raise VideoError(f"timestamps must be seconds, and one is {timestamp!r}.")
        timestamp = float(timestamp)
        self._check_unit(timestamp)
        timed = []
        if abs(timestamp) < _LATEST_SECONDS:  # false of NaN too
            timed = self._confirmed_by(timestamp)
            if self._last is None or abs(timestamp - self._last) > _HOLE_SECONDS:
                self._unconfirmed = timestamp, frame
            elif timestamp > self._last + _TIE_SECONDS:
                timed.append(self._accept(timestamp, frame))
        self._dropped = 0 if timed else self._dropped + 1
        if self._dropped > FPS:
            raise _stuck(timestamp)
        return timed

    def finish(self) -> list[tuple[float, Item]]:
        """A lone frame needs nothing to confirm it."""
        if self._last is None and self._dropped > 1:
            raise _stuck(self._previous)
        return [self._accept(*self._unconfirmed)] if self._last is None and self._unconfirmed else []

    def _check_unit(self, timestamp: float) -> None:
        """Until one short step shows that they are seconds."""
        step, self._previous = timestamp - self._previous, timestamp
        self._checks_unit &= not 0 < step < _LIKE_MILLISECONDS
        self._long_steps += step >= _LIKE_MILLISECONDS
        if self._checks_unit and self._long_steps > 1:
            raise VideoError(f"the timestamps are {step:g} apart. Give seconds, not ms.")

    def _confirmed_by(self, following: float) -> list[tuple[float, Item]]:
        jump, self._unconfirmed = self._unconfirmed, None
        if jump is None:
            return []
        otherwise = MAX_SECONDS if self._last is None else abs(following - self._last)
        return [self._accept(*jump)] if 0 < abs(following - jump[0]) < otherwise else []

    def _accept(self, timestamp: float, frame: Item) -> tuple[float, Item]:
        if self._last is not None and timestamp < self._last:
            self._offset += self._last - timestamp + 1 / FPS
        self._last = timestamp
        return timestamp + self._offset, frame


def rising(frames: Iterable[tuple[float, Item]], checks_unit: bool = False) -> Iterator[tuple[float, Item]]:
    timeline = Timeline[Item](checks_unit)
    for timestamp, frame in frames:
        yield from timeline.push(timestamp, frame)
    yield from timeline.finish()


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
        is_hole = time - self._held_time > _HOLE_SECONDS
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


def _stuck(timestamp: float) -> VideoError:
    return VideoError(
        f"the timestamps do not rise: they stay at {timestamp:g}. Give the frames' rate as fps."
    )

"""One client's messages that wait for their turn. It has no clock of its own."""

import math
import struct
from collections import deque
from dataclasses import dataclass

from vsr_sdk.recording.footage import CameraFrame
from vsr_sdk.serving.limits import Limits

_TIME = struct.Struct("<d")
_OVERHEAD_BYTES = 4096
_LONGEST_STEP_SECONDS = 0.2
_BURST_SECONDS = 2.0

Message = str | CameraFrame


@dataclass(frozen=True)
class _Entry:
    message: Message
    size: int
    due: float
    """When a frame would have come, had its client sent in real time."""


class Backlog:
    """Ops are never dropped. Frames are, once the server has fallen behind real time.

    So a camera never has stale speech read, and a file that is sent in one burst loses nothing.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits, self._entries, self._bytes = limits, deque[_Entry](), 0
        self._last_time, self._last_due, self._dropping_until = math.nan, -math.inf, -math.inf
        self._rates = {str: _RateLimit(limits.ops_a_second), CameraFrame: _RateLimit(limits.frames_a_second)}

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_full(self) -> bool:
        return self._bytes >= self._limits.backlog_bytes

    def put(self, data: str | bytes, now: float) -> None:
        message, due = data if isinstance(data, str) else _frame_of(data), math.inf
        if isinstance(message, CameraFrame):
            step = message.time - self._last_time
            step = min(step, _LONGEST_STEP_SECONDS) if step > 0 else 0
            due = max(now, self._last_due + step) if self._entries else now
            self._last_time, self._last_due = message.time, due
        self._entries.append(entry := _Entry(message, len(data) + _OVERHEAD_BYTES, due))
        self._bytes += entry.size

    def drop_late_frames(self, now: float) -> int:
        """All that are due, so that the camera has one gap and is then up to date."""
        if self._entries and now - self._entries[0].due > self._limits.lag_seconds:
            self._dropping_until = now
        dropped = 0
        while self._entries and self._entries[0].due < self._dropping_until:
            self._bytes -= self._entries.popleft().size
            dropped += 1
        return dropped

    def take(self, now: float) -> tuple[Message, float]:
        """The next message, and how long it must wait for the rate limit."""
        entry = self._entries.popleft()
        self._bytes -= entry.size
        return entry.message, self._rates[type(entry.message)].delay(now)


class _RateLimit:
    """A token bucket, kept as the time at which it will be full again."""

    def __init__(self, per_second: float) -> None:
        self._interval, self._full_at = 1 / per_second, -math.inf

    def delay(self, now: float) -> float:
        self._full_at = max(self._full_at, now) + self._interval
        return max(self._full_at - now - _BURST_SECONDS, 0)


def _frame_of(data: bytes) -> CameraFrame:
    time = _TIME.unpack_from(data)[0] if len(data) >= _TIME.size else math.nan
    return CameraFrame(time, data[_TIME.size :])

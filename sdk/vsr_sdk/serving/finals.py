"""A connection's latest finals, kept so that they can be corrected by their ids. They hold no picture."""

from collections import deque
from dataclasses import dataclass
from itertools import count

from vsr_runtime.decoding.transcript import Update
from vsr_runtime.errors import LabelError
from vsr_sdk.serving.user import ServedUser

_KEPT = 100


@dataclass(frozen=True)
class Final:
    id: int
    update: Update
    user: ServedUser | None


class Finals:
    """Those with a text and those without are kept apart, so that idle talk pushes out no command."""

    def __init__(self) -> None:
        self._ids = count(1)
        self._kept = {has_text: deque[Final](maxlen=_KEPT) for has_text in (False, True)}

    def add(self, update: Update, user: ServedUser | None) -> int:
        self._kept[bool(update.text)].append(final := Final(next(self._ids), update, user))
        return final.id

    def get(self, id: int) -> Final:
        for final in (*self._kept[True], *self._kept[False]):
            if final.id == id:
                return final
        raise LabelError(f"this connection has no final {id}, or it is too old to correct. Say it again.")

    def forget_erased_users(self) -> None:
        for has_text, finals in self._kept.items():
            kept = (one for one in finals if not (one.user and one.user.is_closed))
            self._kept[has_text] = deque(kept, _KEPT)

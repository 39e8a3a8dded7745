"""Undo and redo, by the command pattern."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from vsr_runtime.errors import VsrError

_KEPT_EDITS = 100


class Step(Protocol):
    def __call__(self) -> "Step":
        """Makes one change, and returns the step that reverses it."""


def no_change() -> Step:
    return no_change


@dataclass(frozen=True)
class _Edit:
    name: str
    steps: Sequence[Step]

    def run(self) -> "_Edit":
        """All of the steps or none. Returns the reverse edit."""
        reverses: list[Step] = []
        try:
            for step in self.steps:
                reverses.insert(0, step())
        except VsrError:
            for reverse in reverses:
                reverse()
            raise
        return _Edit(self.name, reverses)


class History:
    def __init__(self) -> None:
        self._done, self._undone = deque[_Edit](maxlen=_KEPT_EDITS), list[_Edit]()

    @property
    def next_undo(self) -> str | None:
        return self._done[-1].name if self._done else None

    @property
    def next_redo(self) -> str | None:
        return self._undone[-1].name if self._undone else None

    def do(self, name: str, *steps: Step) -> None:
        self._done.append(_Edit(name, steps).run())
        self._undone.clear()

    def undo(self) -> None:
        if self._done:
            self._undone.append(self._done[-1].run())
            self._done.pop()

    def redo(self) -> None:
        if self._undone:
            self._done.append(self._undone[-1].run())
            self._undone.pop()

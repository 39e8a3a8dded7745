"""Reads the camera with an enrolled prompt, and teaches the prompt its mistakes."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from vsr_runtime.decoding.transcript import Update, why_empty
from vsr_runtime.decoding.verifier import SENSITIVITY
from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.recognizer import Recognizer
from vsr_sdk.recording.footage import CameraFrame

_KEPT = 5


@dataclass(frozen=True)
class Caption:
    number: int
    text: str
    why_empty: str | None
    choices: tuple[str, ...]
    """What it may have been instead."""
    corrected: bool = False


class Captions:
    def __init__(self, engine: str | None, reader: Recognizer, prompt: Path) -> None:
        self._engine, self._reader, self.prompt = engine, reader, prompt
        self._finals: deque[tuple[Caption, Update]] = deque(maxlen=_KEPT)
        self._numbers, self.sensitivity, self.partial = count(1), SENSITIVITY, ""
        self._load()

    @property
    def latest(self) -> list[Caption]:
        """Newest first."""
        return [caption for caption, _ in reversed(self._finals)]

    def restart(self, sensitivity: float | None = None) -> None:
        wanted = self.sensitivity if sensitivity is None else sensitivity
        self._stream = self._reader.with_options(sensitivity=wanted).start_stream(color="bgr")
        self.sensitivity, self.partial = wanted, ""

    def push(self, frame: CameraFrame) -> None:
        for update in self._stream.push(frame.picture(), frame.time):
            self.partial = update.text if update.kind == "partial" else ""
            if update.final:
                choices = tuple(dict.fromkeys([*(one.text for one in update.alternatives), *self.phrases]))
                why = None if update.text else why_empty(update)
                self._finals.append((Caption(next(self._numbers), update.text, why, choices), update))

    def correct(self, number: int, text: str | None) -> Callable[[], None]:
        """Saves the prompt, and gives the way to undo that. None says that it was no command."""
        place = next((at for at, (one, _) in enumerate(self._finals) if one.number == number), None)
        if place is None:
            raise LabelError("that caption is too old to correct. Say it again.")
        caption, update = self._finals[place]
        book = PhraseBook(self.prompt, self._engine)
        book.correct(update, text)
        before = self.prompt.read_bytes()
        self._write(book.to_bytes())
        why = None if text else "it was no command"
        self._finals[place] = replace(caption, text=text or "", why_empty=why, corrected=True), update

        def undo() -> None:
            self._write(before)
            finals = ((caption if one.number == number else one, said) for one, said in self._finals)
            self._finals = deque(finals, _KEPT)

        return undo

    def _write(self, prompt: bytes) -> None:
        write_file(self.prompt, prompt)
        self._load()

    def _load(self) -> None:
        self._reader = self._reader.with_prompt(self.prompt)
        self.phrases = load_prompt(self.prompt).header.phrases
        self.restart()

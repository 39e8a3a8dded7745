"""The prompt that reads one user now, and the edits of it. Other programs may change its file at any time."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Set
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vsr_runtime.decoding.transcript import Update
from vsr_runtime.errors import PromptError, VsrError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.normalisation import phrase_key
from vsr_runtime.vision.lip_clip import LipClip
from vsr_sdk.recording.history import Step, no_change

NOT_ENROLLED = "no phrase is enrolled yet."
_POLL_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class LoadedPrompt:
    path: Path | None = None
    version: tuple[int, ...] = ()
    reader: Recognizer | None = None
    problem: str | None = NOT_ENROLLED
    """Why there is no reader."""
    takes: Mapping[str, int] = field(default_factory=dict)
    """How many it holds of each phrase."""
    is_tuned: bool = False
    learned: tuple[str, ...] = ()
    """The clip's name, or "", for each correction and each take of other speech."""
    has_templates: bool = False
    """Format version 1's takes, which an enrolment must learn anew from clips."""


class UserPrompt:
    """It is `file` if that exists, and otherwise the folder's `prompt-N.npz` with the highest number."""

    def __init__(self, base: Recognizer, engine: str | None, folder: Path, file: Path | None = None) -> None:
        self.base, self.engine, self._folder, self._file = base, engine, folder, file
        self._loaded, self._polled_at = LoadedPrompt(), -_POLL_SECONDS

    def current(self) -> LoadedPrompt:
        path, version = self._path(), tuple[int, ...]()
        with suppress(OSError):
            if stat := path and path.stat():
                version = stat.st_ino, stat.st_size, stat.st_mtime_ns
        if (path, version) != (self._loaded.path, self._loaded.version):
            self._loaded = self._load(path, version) if path else LoadedPrompt()
        self._polled_at = time.monotonic()
        return self._loaded

    def recent(self) -> LoadedPrompt:
        """Cheap enough for each frame. It lags another program's edit by half a second at most."""
        return self.current() if time.monotonic() - self._polled_at > _POLL_SECONDS else self._loaded

    def next_path(self) -> Path:
        """Where an enrolment is saved."""
        if self._file and self._file.exists():
            return self._file
        numbered = (*self._numbered(".npz"), *self._numbered(".json"))
        return self._folder / f"prompt-{1 + max(numbered, default=0)}.npz"

    def book(self, prompt: Path | bytes | None) -> PhraseBook:
        return PhraseBook(prompt, self.base)

    def editing(self, path: Path) -> AbstractContextManager[PhraseBook]:
        return PhraseBook.editing(path, self.base)

    def keep_a_copy(self) -> None:
        """Edits go to the next number from now on."""
        if path := self._path():
            write_file(self.next_path(), path)

    def rename(self, text: str, new_text: str) -> Step:
        if self._holds(text):
            self._edit(lambda book: book.rename(text, new_text))
        return partial(self.rename, new_text, text)

    def remove(self, text: str) -> Step:
        if not self._holds(text):
            return no_change
        if len(self._loaded.takes) == 1 and not self._loaded.is_tuned:
            raise PromptError(f"{text!r} is the only enrolled phrase. Record and enrol another one first.")
        restore = self._undoable(lambda book: book.remove(text))

        def reverse() -> Step:
            restore()  # which brings nothing back after new tuning
            return partial(self.remove, text)

        return reverse

    def remove_take(self, id: str) -> Step:
        if self._path() is None:
            raise PromptError(NOT_ENROLLED)
        return self._undoable(lambda book: book.remove_take(id))

    def add(self, text: str, lips: LipClip) -> Step:
        return self._undoable(lambda book: book.add(text, [lips]))

    def correct(self, final: Update, text: str | None) -> Step:
        return self._undoable(lambda book: book.correct(final, text))

    def _undoable(self, change: Callable[[PhraseBook], object]) -> Step:
        """The reverse puts the earlier file back. If that has changed since, it reverts its takes alone."""
        path = self._path() or self.next_path()
        earlier = path.read_bytes() if path.exists() else None
        before, after = self._edit(change)
        written = sha256_of(path)

        def revert(book: PhraseBook) -> None:
            for id in (after - before) & _ids(book):
                book.remove_take(id)
            if earlier:
                book.restore(load_prompt(earlier), before - after)

        def reverse() -> Step:
            if (latest := self._path()) is None:
                return no_change
            if latest != path or sha256_of(path) != written:
                self._edit(revert)
            elif earlier:
                write_file(path, earlier, replaces=written)
            else:
                path.unlink()
            self.current()
            return partial(self._undoable, change)

        return reverse

    def _edit(self, change: Callable[[PhraseBook], object]) -> tuple[Set[str], Set[str]]:
        """Gives the ids of the takes before and after."""
        with self.editing(self._path() or self.next_path()) as book:
            before = _ids(book)
            change(book)
        self.current()
        return before, _ids(book)

    def _holds(self, text: str) -> bool:
        return phrase_key(text) in map(phrase_key, self.current().takes)

    def _path(self) -> Path | None:
        if self._file and self._file.exists():
            return self._file
        numbered = self._numbered(".npz")
        return numbered[max(numbered)] if numbered else None

    def _numbered(self, suffix: str) -> dict[int, Path]:
        paths = {path.stem.removeprefix("prompt-"): path for path in self._folder.glob(f"prompt-*{suffix}")}
        return {int(number): path for number, path in paths.items() if number.isdecimal()}

    def _load(self, path: Path, version: tuple[int, ...]) -> LoadedPrompt:
        try:
            header, reader = load_prompt(path).header, self.base.with_prompt(path)
        except VsrError as error:
            return LoadedPrompt(path, version, problem=str(error))
        records = header.takes.takes if header.takes else ()
        learned = tuple(take.name for take in records if take.is_learned)
        counts = Counter(take.phrase for take in records)
        counts.update(header.templates.phrases if header.templates else ())
        takes = {text: counts[place] for place, text in enumerate(header.phrases)}
        found = partial(
            LoadedPrompt,
            path,
            version,
            takes=takes,
            is_tuned=bool(header.tensors),
            learned=learned,
            has_templates=bool(header.templates),
        )
        try:
            reader.check()
        except VsrError as error:
            return found(problem=str(error).removeprefix(f"{path}: "))
        return found(reader=reader, problem=None)


def _ids(book: PhraseBook) -> Set[str]:
    return {take.id for take in book.takes}

"""The work that the page does not wait for: comparing the phrases after each take, and enrolling."""

import threading
import traceback
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vsr_runtime import extras
from vsr_runtime.enrolment.script import script_of
from vsr_runtime.errors import EnrolmentError, VsrError
from vsr_runtime.limits import MIN_TAKES
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.phrases.book_check import ENOUGH_TAKES
from vsr_runtime.progress import Progress
from vsr_runtime.text.labels import labelled
from vsr_runtime.vision.lip_clip import LipClip
from vsr_sdk import enrolment
from vsr_sdk.recording.clip_folder import Take
from vsr_sdk.recording.outcome import Outcome, next_prompt
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.script import Line
from vsr_sdk.recording.take_check import TakeCheck


@dataclass(frozen=True)
class Status:
    running: bool = False
    stage: str = ""
    share: float = 0.0
    error: str | None = None


class _Cancelled(Exception):
    pass


class Enroller:
    def __init__(self, engine: str | None, project: Project, check: TakeCheck) -> None:
        self._engine, self._project, self._check = engine, project, check
        self._worker, self._cancelled = ThreadPoolExecutor(1), threading.Event()
        self._book: PhraseBook | None = None
        self._in_book: dict[str, tuple[Take, ...]] = {}
        self._reviewed: Sequence[Line] = ()
        self._enrolled: Sequence[Line] = ()
        self._review: Future[None] | None = None
        self.alike: tuple[tuple[str, str], ...] = ()
        self.status = Status()

    @property
    def is_reviewing(self) -> bool:
        return self._review is not None and not self._review.done()

    def usable(self, line: Line) -> list[Take]:
        return [take for take in line.takes if not self._check.problem(take)]

    def obstacle(self, lines: Sequence[Line]) -> str | None:
        """Why no amount of recording will let this script be enrolled here."""
        if any(line.kind == "sentence" for line in lines) and not extras.has("train"):
            return (
                "You can record the sentences, but enrolling them needs PyTorch, which is not installed. "
                f"{extras.how_to_add('train')} Your own phrases do not need it."
            )
        return None

    def shortfall(self, lines: Sequence[Line]) -> str | None:
        """What must still be recorded before enrolment is of any use."""
        for line in lines:
            if line.kind == "phrase" and len(self.usable(line)) < ENOUGH_TAKES:
                return f"Enrolment needs {ENOUGH_TAKES} takes of each phrase. Record more of {line.text!r}."
        sentences = [len(self.usable(line)) for line in lines if line.kind == "sentence"]
        if sentences and sum(sentences) < MIN_TAKES:
            return f"Enrolment needs at least {MIN_TAKES} sentences, and does best with all of them."
        return None if lines else "Add a phrase, or choose the sentences."

    def review(self, lines: Sequence[Line]) -> None:
        """Looks at any takes that have changed, unless it is busy."""
        if lines != self._enrolled and not self.status.running:
            self.status = Status()  # its error was about other takes
        if lines != self._reviewed and not (self.is_reviewing or self.status.running):
            self._cancelled.clear()
            self._reviewed = lines
            self._review = self._worker.submit(self._compare, lines)

    def start(self, lines: Sequence[Line]) -> None:
        if problem := self.obstacle(lines) or self.shortfall(lines):
            raise EnrolmentError(problem)
        self._cancelled.clear()
        self._enrolled, self.status = lines, Status(running=True, stage="starting")
        self._worker.submit(self._enrol, lines)

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        """A process that exits while a thread is inside a network is aborted, so this waits."""
        self.cancel()
        self._worker.shutdown()

    def _compare(self, lines: Sequence[Line]) -> None:
        with suppress(_Cancelled, VsrError):  # enrolment will report it
            self._crop(lines)
            phrases = {line.text: tuple(self.usable(line)) for line in lines if line.kind == "phrase"}
            phrases = {text: takes for text, takes in phrases.items() if takes}
            if len(phrases) < 2:
                self.alike = ()
                return
            book = self._book = self._book or PhraseBook(engine=self._engine)
            for text in [text for text, takes in self._in_book.items() if phrases.get(text) != takes]:
                book.remove(text)
                del self._in_book[text]
            for text in [text for text in phrases if text not in self._in_book]:
                book.add(text, self._lips(phrases[text]))
                self._in_book[text] = phrases[text]
            self.alike = book.check().alike

    def _enrol(self, lines: Sequence[Line]) -> None:
        error = None
        try:
            self._crop(lines)
            if problem := self.shortfall(lines):
                raise EnrolmentError(problem)
            out = next_prompt(self._project.folder.path)
            learn = self._tune if any(line.kind == "sentence" for line in lines) else self._match
            learn(lines, out).save_beside(out)
        except _Cancelled:
            error = "enrolment was cancelled. The takes are kept."
        except VsrError as failure:
            error = str(failure)
        except Exception:
            traceback.print_exc()
            error = "enrolment crashed. The terminal has the details."
        self.status = Status(error=error)

    def _match(self, lines: Sequence[Line], out: Path) -> Outcome:
        book = PhraseBook(engine=self._engine)
        for done, line in enumerate(lines):
            self._note(Progress("learning the phrases", done, len(lines)))
            if line.kind == "phrase":
                book.add(line.text, self._lips(line.takes))
            elif talk := self._lips(line.takes):
                book.add_other(talk)
        check = book.check()
        # The check reads with a take fewer, so its misses run high and alone are no reason to refuse.
        if not (check.told_apart and check.right):
            raise EnrolmentError(f"only {check.summary}, so no prompt was saved. {' '.join(check.advice)}")
        book.save(out)
        return Outcome.of_phrases(check, lines)

    def _tune(self, lines: Sequence[Line], out: Path) -> Outcome:
        pairs = [(take.path, line.text) for line in lines if line.kind != "talk" for take in line.takes]
        has_phrases = script_of([labelled(*pair) for pair in pairs], self._project.grammar).phrases
        has_talk = any(line.takes for line in lines if line.kind == "talk")
        talk = self._project.folder.talk if has_phrases and has_talk else None
        report = enrolment.enroll(pairs, out, engine=self._engine, not_commands=talk, on_progress=self._note)
        return Outcome.of_report(report, lines)

    def _crop(self, lines: Sequence[Line]) -> None:
        takes = [take for line in lines for take in line.takes]
        for done, take in enumerate(takes):
            self._note(Progress("checking the takes", done, len(takes)))
            self._check.lips(take)

    def _lips(self, takes: Sequence[Take]) -> list[LipClip]:
        return [lips for lips in map(self._check.lips, takes) if lips is not None]

    def _note(self, progress: Progress) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        if self.status.running:
            self.status = Status(True, progress.stage, progress.done / max(progress.total, 1))

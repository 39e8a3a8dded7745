"""The work that the page does not wait for: comparing the phrases after each take, and enrolling."""

import threading
import traceback
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from vsr_runtime import extras
from vsr_runtime.errors import EnrolmentError, VsrError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.limits import MIN_TAKES
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.phrases.book_check import BookCheck
from vsr_runtime.phrases.pruning import ENOUGH_TAKES
from vsr_runtime.progress import Progress
from vsr_runtime.text.normalisation import phrase_key
from vsr_sdk import enrolment
from vsr_sdk.recording.clip_folder import TakeFile
from vsr_sdk.recording.outcome import Outcome
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.script import TALK, Line
from vsr_sdk.recording.take_check import TakeCheck
from vsr_sdk.recording.take_origin import origins
from vsr_sdk.recording.user_prompt import LoadedPrompt


@dataclass(frozen=True)
class EnrolmentStatus:
    running: bool = False
    stage: str = ""
    share: float = 0.0
    error: str | None = None


class _Cancelled(Exception):
    pass


class Enroller:
    def __init__(self, project: Project, check: TakeCheck) -> None:
        self._project, self._check = project, check
        self._worker, self._cancelled = ThreadPoolExecutor(1), threading.Event()
        self._book: PhraseBook | None = None
        self._in_book: dict[str, set[TakeFile]] = {}
        self._reviewed: Sequence[Line] = ()
        self._enrolled: Sequence[Line] = ()
        self._review: Future[None] | None = None
        self.comparison: BookCheck | None = None
        """Of the phrases' clips, as last reviewed."""
        self.status = EnrolmentStatus()

    @property
    def is_reviewing(self) -> bool:
        return self._review is not None and not self._review.done()

    def usable(self, line: Line) -> list[TakeFile]:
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
        keeps_takes = not self._project.prompt.current().has_templates
        for line in lines:
            is_kept = line.learned and keeps_takes
            if line.kind == "phrase" and not is_kept and len(self.usable(line)) < ENOUGH_TAKES:
                return f"Enrolment needs {ENOUGH_TAKES} takes of each phrase. Record more of {line.text!r}."
        sentences = [len(self.usable(line)) for line in lines if line.kind == "sentence"]
        if sentences and sum(sentences) < MIN_TAKES:
            return f"Enrolment needs at least {MIN_TAKES} sentences, and does best with all of them."
        if not any(line.takes for line in lines if line.kind != "talk"):
            return "Add a phrase and record it, or choose the sentences."
        return None

    def corrections_at_stake(self, lines: Sequence[Line]) -> int:
        """They are features of one network, so they cannot outlive a change of its tuned tensors."""
        prompt, project = self._project.prompt.current(), self._project
        tunes = any(line.takes for line in lines if line.kind == "sentence")
        untunes = prompt.is_tuned and project.has_sentence_clips(project.choices)
        talk = {take.path.name for line in lines if line.kind == "talk" for take in line.takes}
        return sum(name not in talk for name in prompt.learned) if tunes or untunes else 0

    def review(self, lines: Sequence[Line]) -> None:
        """Looks at any takes that have changed, unless it is busy."""
        if lines != self._enrolled and not self.status.running:
            self.status = EnrolmentStatus()  # its error was about other takes
        if lines != self._reviewed and not (self.is_reviewing or self.status.running):
            self._cancelled.clear()
            self._reviewed = lines
            self._review = self._worker.submit(self._compare, lines)

    def start(self, lines: Sequence[Line], drop_corrections: bool) -> None:
        if problem := self.obstacle(lines) or self.shortfall(lines):
            raise EnrolmentError(problem)
        if (at_stake := self.corrections_at_stake(lines)) and not drop_corrections:
            raise EnrolmentError(f"new tuning cannot use the {at_stake} corrections. Give drop_corrections.")
        self._cancelled.clear()
        self._enrolled, self.status = lines, EnrolmentStatus(running=True, stage="starting")
        self._worker.submit(self._enrol_and_report, lines)

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        """A process that exits while a thread is inside a network is aborted, so this waits."""
        self.cancel()
        self._worker.shutdown()

    def _compare(self, lines: Sequence[Line]) -> None:
        try:
            self._check_takes(lines)
            phrases = {line.text: set(self.usable(line)) for line in lines if line.kind == "phrase"}
            phrases = {text: takes for text, takes in phrases.items() if takes}
            book = self._book = self._book or self._project.prompt.book(None)
            for text in [
                text for text, takes in self._in_book.items() if not takes <= phrases.get(text, set())
            ]:
                book.remove(text)
                del self._in_book[text]
            for text, takes in phrases.items():
                self._note(Progress("comparing the phrases", 0, 1))
                if new := takes - self._in_book.get(text, set()):
                    book.add(text, sorted(take.path for take in new))
                    self._in_book[text] = takes
            self.comparison = book.check() if phrases else None
        except _Cancelled:
            self._reviewed = ()
        except VsrError:  # enrolment will report it
            self.comparison = None

    def _enrol_and_report(self, lines: Sequence[Line]) -> None:
        error = None
        try:
            self._check_takes(lines)
            if problem := self.shortfall(lines):
                raise EnrolmentError(problem)
            with TemporaryDirectory() as scratch:
                self._enrol(lines, Path(scratch, "prompt.npz"))
        except _Cancelled:
            error = "enrolment was cancelled. The takes are kept."
        except VsrError as failure:
            error = str(failure)
        except Exception:
            traceback.print_exc()
            error = "enrolment crashed. The terminal has the details."
        self.status = EnrolmentStatus(error=error)

    def _enrol(self, lines: Sequence[Line], draft: Path) -> None:
        """Over a copy of the prompt, whose corrections `enroll` keeps. The user is read all the while."""
        prompt, folder = self._project.prompt, self._project.folder
        earlier = prompt.current()
        if earlier.reader is None and earlier.path == prompt.next_path():
            raise EnrolmentError(f"{earlier.problem} Enrolling would overwrite it, so move it away first.")
        if earlier.path and (earlier.takes or earlier.reader):
            write_file(draft, earlier.path)
        resumes = draft.exists() and self._prepare_to_resume(draft, earlier, lines)
        recorded = {line.kind for line in lines if line.takes}
        report = enrolment.enroll(
            [(take.path, line.text) for line in lines if line.kind != "talk" for take in line.takes],
            draft,
            engine=prompt.engine,
            own_commands=None if {"phrase", "sentence"} <= recorded else "phrase" in recorded,
            resume=draft if resumes else None,
            not_commands=folder.talk if {"phrase", "talk"} <= recorded else None,
            force=True,
            keep_corrections=not self.corrections_at_stake(lines),  # any at stake were given up in `start`
            on_progress=self._note,
        )
        if prompt.current().version != earlier.version or not folder.path.exists():
            raise EnrolmentError("another program changed the prompt meanwhile. Enrol again.")
        out = prompt.next_path()
        Outcome.of_report(report, lines).save(out, folder.path)
        write_file(out, draft)
        prompt.current()

    def _prepare_to_resume(self, draft: Path, earlier: LoadedPrompt, lines: Sequence[Line]) -> bool:
        """Whether the draft holds more than the clips can give again. If so, deleted takes leave it."""
        stored, project = load_prompt(draft), self._project
        header = stored.header
        texts = {take.path: phrase_key(line.text) for line in lines for take in line.takes}
        has_more = bool(header.tensors or header.habits or header.grammar or header.dictation)
        resumes = has_more and not project.has_sentence_clips(project.choices)
        if earlier.reader is None:  # it is another engine's, and its file stays
            return resumes or not {*map(phrase_key, header.phrases)} <= {*texts.values()}
        if stored.takes is None:  # `enroll` learns version 1's phrases anew, and refuses to forget one
            return resumes or bool(header.phrases)
        found = origins(stored, project.folder.files(), project.prompt.engine, self._note)
        resumes |= any(take.text is not None and not clip for take, clip in found.items())
        if header.backbone != read_manifest(find_engine(project.prompt.engine)).backbone:
            resumes |= bool(stored.learned) and not self.corrections_at_stake(lines)
        with project.prompt.editing(draft) as book:
            for take, clip in found.items():
                # Other speech is carried over even where the phrases are learned anew.
                is_kept = resumes or take.text is None
                if is_kept and clip and texts.get(clip) != phrase_key(take.text or TALK):
                    book.remove_take(take.id)
        return resumes

    def _check_takes(self, lines: Sequence[Line]) -> None:
        takes = [take for line in lines for take in line.takes]
        for done, take in enumerate(takes):
            self._note(Progress("checking the takes", done, len(takes)))
            self._check.moving_seconds(take)

    def _note(self, progress: Progress) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        if self.status.running:
            self.status = EnrolmentStatus(True, progress.stage, progress.done / max(progress.total, 1))

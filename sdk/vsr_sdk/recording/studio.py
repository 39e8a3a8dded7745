"""One user's recording and enrolment, and the description of it that the page draws."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vsr_runtime.errors import EnrolmentError
from vsr_runtime.text.normalisation import phrase_key
from vsr_sdk.recording.clip_folder import TakeFile
from vsr_sdk.recording.enroller import Enroller
from vsr_sdk.recording.footage import Footage
from vsr_sdk.recording.outcome import Outcome, digest_of
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.script import Line
from vsr_sdk.recording.take_check import TakeCheck

Json = dict[str, Any]


class Studio:
    def __init__(self, project: Project) -> None:
        self.project, self._check = project, TakeCheck(project.prompt.base.crop_spec)
        self.enroller = Enroller(project, self._check)

    def editable(self) -> Project:
        if self.enroller.status.running:
            raise EnrolmentError("enrolment is running. Wait for it to end, or cancel it.")
        return self.project

    def save(self, text: str, footage: Footage, replaces: str | None) -> None:
        """Raises if the take is refused. It replaces no take but the one that is named."""
        project = self.editable()
        with TemporaryDirectory() as scratch:
            footage.write(video := Path(scratch, "take.mp4"))
            moving_seconds = self._check.accept(video, text, project.line(text).takes)
            self._check.remember(project.save_take(text, video, replaces), moving_seconds)

    def enrol(self, drop_corrections: bool) -> None:
        self.enroller.start(self.editable().lines()[0], drop_corrections)

    def describe(self) -> Json:
        """It also starts a review of any takes that have changed."""
        project, enroller = self.project, self.enroller
        # First, so that work which ends meanwhile is not reported as over without its result.
        was_running = enroller.status.running
        lines, strays = project.lines()
        if not was_running:
            enroller.review(lines)
        reviewing, status = enroller.is_reviewing, enroller.status
        return {
            "folder": str(project.folder.path),
            "sentences": {"count": len(project.script.sentences), "used": project.choices.with_sentences},
            "lines": [self._line(line) for line in lines],
            "strays": [self._take(take) for take in strays],
            "reviewing": reviewing,
            **self._advice(lines),
            "missing_answers": self._missing_answers(),
            "obstacle": enroller.obstacle(lines),
            "shortfall": enroller.shortfall(lines),
            "corrections_at_stake": enroller.corrections_at_stake(lines),
            "enrolment": asdict(status) | {"running": was_running},
            "result": self._result(lines),
        }

    def _advice(self, lines: Sequence[Line]) -> Json:
        if (check := self.enroller.comparison) is None:
            return {"alike": [], "advice": [], "counterparts": []}
        texts = {line.text for line in lines}
        keys = set(map(phrase_key, texts))
        # The page has its own controls for these three, and knows a take by its file.
        rest = replace(check, alike=(), counterparts=(), misfits=())
        misfits = [
            f"{one.take} of {one.text!r} looks like {one.looks_like or 'no command'!r}. Retake or delete it."
            for one in check.misfits
            if not one.correction
        ]
        misfits += [one.advice for one in check.misfits if one.correction]
        return {
            "alike": [pair for pair in check.alike if set(pair) <= texts],
            "advice": [] if self.enroller.shortfall(lines) else [*misfits, *rest.advice],
            "counterparts": [
                (a, b) for a, b in check.counterparts if a in texts and phrase_key(b) not in keys
            ],
        }

    def _missing_answers(self) -> list[str]:
        choices = self.project.choices
        keys = set(map(phrase_key, choices.phrases))
        return [text for text in (choices.yes, choices.no) if keys and phrase_key(text) not in keys]

    def _line(self, line: Line) -> Json:
        return {
            "text": line.text,
            "kind": line.kind,
            "wanted": line.wanted,
            "done": len(self.enroller.usable(line)) if line.takes else line.learned,
            "learned": line.learned,
            "takes": list(map(self._take, line.takes)),
        }

    def _take(self, take: TakeFile) -> Json:
        return {"name": take.name, "text": take.text, "problem": self._check.problem(take)}

    def _result(self, lines: Sequence[Line]) -> Json | None:
        if (prompt := self.project.prompt.current()).path is None:
            return None
        outcome = Outcome.of_prompt(prompt.path, self.project.folder.path)
        unlearned = any(line.kind == "phrase" and line.takes and not line.learned for line in lines)
        stale = unlearned or (outcome.made_from or digest_of([])) != digest_of(lines)
        return asdict(outcome) | {"file": str(prompt.path), "stale": stale}

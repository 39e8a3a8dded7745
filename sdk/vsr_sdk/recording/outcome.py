"""An enrolment's score in plain words, kept in the user's folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.errors import LabelError
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.scores import ErrorRate
from vsr_runtime.phrases.book_check import BookCheck
from vsr_sdk.recording.json_file import JsonFile
from vsr_sdk.recording.script import Line


@dataclass(frozen=True)
class Outcome:
    summary: str
    advice: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    made_from: str | None = None
    """The `digest_of` its takes. None if the page did not enrol this prompt."""

    @classmethod
    def of_report(cls, report: EnrolmentReport, lines: Sequence[Line]) -> "Outcome":
        summary, details = [], []
        advice = [
            *report.notes,
            *(f"Left out {Path(one.file).name}: {one.reason}" for one in report.left_out),
        ]
        if report.method != "none" and any(line.kind == "sentence" for line in lines):
            before, after = report.before.wer, report.after.wer
            summary.append(f"{_right(after)} of {after.total} words right, and {_right(before)} before")
            details += [
                f"Scored on {report.held_out} clips, before the prompt had seen them.",
                f"Word errors before: {before}.",
                f"Word errors after: {after}.",
            ]
        if check := report.check:
            summary.append(check.summary)
            details += _phrase_details(check)
        return cls(". Phrases: ".join(summary), tuple(advice), tuple(details), digest_of(lines))

    @classmethod
    def of_prompt(cls, prompt: Path, folder: Path) -> "Outcome":
        with suppress(LabelError):  # a score is not worth stopping for
            if stored := _file(prompt, folder).read():
                return stored
        return cls("enrolled earlier")

    def save(self, prompt: Path, folder: Path) -> None:
        _file(prompt, folder).write(self)


def digest_of(lines: Sequence[Line]) -> str:
    """Without the texts, since renaming keeps the prompt up to date, and the times, which copying changes."""
    takes = sorted((take.name, take.version[0]) for line in lines for take in line.takes)
    return sha256_of(ascii(takes).encode())


def _file(prompt: Path, folder: Path) -> JsonFile[Outcome]:
    return JsonFile(folder / f"{prompt.stem if prompt.parent == folder else 'prompt'}.json", Outcome)


def _right(errors: ErrorRate) -> int:
    return max(errors.total - errors.errors, 0)


def _phrase_details(check: BookCheck) -> tuple[str, ...]:
    return (
        "Each take was read as if it had not been enrolled.",
        *(f"{one.text}: {one.right} right, {one.missed} missed, {one.wrong} wrong" for one in check.phrases),
        f"Other speech was taken for a command {check.false_commands} times in {check.others}.",
    )

"""An enrolment's score in plain words, kept beside its prompt file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.scores import ErrorRate
from vsr_runtime.phrases.book_check import BookCheck
from vsr_sdk.recording.script import Line


@dataclass(frozen=True)
class Outcome:
    summary: str
    advice: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    made_from: str | None = None
    """The `digest_of` its takes. None if the page did not score this prompt."""

    @classmethod
    def of_phrases(cls, check: BookCheck, lines: Sequence[Line]) -> "Outcome":
        return cls(check.summary, check.advice, _phrase_details(check), digest_of(lines))

    @classmethod
    def of_report(cls, report: EnrolmentReport, lines: Sequence[Line]) -> "Outcome":
        check, before, after = report.check, report.before.wer, report.after.wer
        summary = [f"{_right(after)} of {after.total} words right, and {_right(before)} before"]
        details = [
            f"Scored on {report.held_out} clips, before the prompt had seen them.",
            f"Word errors before: {before}.",
            f"Word errors after: {after}.",
        ]
        if report.method == "none":  # only the phrases were learned
            summary, details = [], []
        return cls(
            ". Phrases: ".join([*summary, *([check.summary] if check else [])]),
            (
                *report.notes,
                *(f"Left out {one}" for one in report.left_out),
                *(check.advice if check else ()),
            ),
            (*details, *(_phrase_details(check) if check else ())),
            digest_of(lines),
        )

    @classmethod
    def beside(cls, prompt: Path) -> "Outcome":
        try:
            return TypeAdapter(cls).validate_json(prompt.with_suffix(".json").read_bytes())
        except (OSError, ValidationError):
            return cls("enrolled earlier. Enrol again for a score")

    def save_beside(self, prompt: Path) -> None:
        write_file(prompt.with_suffix(".json"), TypeAdapter(Outcome).dump_json(self, indent=2))


def digest_of(lines: Sequence[Line]) -> str:
    """Without the files' times, which change when a folder is copied."""
    takes = sorted((line.text, take.name, take.version[0]) for line in lines for take in line.takes)
    return sha256_of(ascii(takes).encode())


def prompts_in(folder: Path) -> list[Path]:
    """Oldest first."""
    numbered = (path for path in folder.glob("prompt-*.npz") if path.stem.removeprefix("prompt-").isdecimal())
    return sorted(numbered, key=_number)


def next_prompt(folder: Path) -> Path:
    paths = (folder / f"prompt-{n}.npz" for n in count(1 + max(map(_number, prompts_in(folder)), default=0)))
    return next(path for path in paths if not path.with_suffix(".json").exists())


def _number(prompt: Path) -> int:
    return int(prompt.stem.removeprefix("prompt-"))


def _right(errors: ErrorRate) -> int:
    return max(errors.total - errors.errors, 0)


def _phrase_details(check: BookCheck) -> tuple[str, ...]:
    return (
        "Each take was read as if it had not been enrolled.",
        *(f"{one.text}: {one.right} right, {one.missed} missed, {one.wrong} wrong" for one in check.phrases),
        f"Other speech was taken for a command {check.false_commands} times in {check.others}.",
    )

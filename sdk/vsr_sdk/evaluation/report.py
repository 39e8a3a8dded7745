"""What an evaluation found, as a record, as text and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.evaluation.folder import FalseCommands
from vsr_runtime.evaluation.reliability import Reliability
from vsr_runtime.formats.scores import Comparison, ErrorRate, Score
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.text.normalisation import phrase_key

Outcome = Literal["right", "offered", "missed", "wrong"]
OUTCOMES: tuple[Outcome, ...] = ("right", "offered", "missed", "wrong")


@dataclass(frozen=True)
class CommandScore:
    """How the clips of one own command were read. Each clip is counted once."""

    text: str
    right: int = 0
    offered: int = 0
    """No text, but this command as the suggestion."""
    missed: int = 0
    wrong: int = 0
    """Read as something else, which an app would have acted on."""

    @property
    def clips(self) -> int:
        """The sum of the four counts."""
        return self.right + self.offered + self.missed + self.wrong


@dataclass(frozen=True, kw_only=True)
class ReaderScores:
    """How one reader did."""

    score: Score
    """Of the clips that are no own command or, if there are none, of all."""
    commands: tuple[CommandScore, ...]
    rejected: int
    """How many clips were read, and gave no text."""
    miss_rate: float
    """The share of clips that are an own command not read right, or a sentence that gave no text."""
    false_commands: FalseCommands | None
    """Of `not_commands`."""
    calibrated: bool
    confidence: Mapping[str, Reliability]
    """Of the "words" and the "sentences" that were accepted."""
    results: tuple[Transcript, ...] = field(repr=False)
    """One for each of the report's `clips`."""


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """What `evaluate` returns. `str()` gives what `vsr-sdk eval` prints."""

    readers: Mapping[str, ReaderScores]
    """By name: "base" and, with a prompt, "personalised". Own commands alone have no "base"."""
    comparison: Comparison | None
    """Of the personalised reader with the base, if there are both."""
    clips: tuple[LabelledClip, ...] = field(repr=False)
    left_out: tuple[LeftOut, ...]
    """Clips and labels without a partner. They are not scored."""
    unreadable: tuple[LeftOut, ...]
    """They count as missed."""

    @property
    def wer(self) -> ErrorRate:
        """This and the next three are the personalised reader's or, with no prompt, the base's."""
        return self._tested.score.wer

    @property
    def commands(self) -> tuple[CommandScore, ...]:
        """One for each own command among the labels."""
        return self._tested.commands

    @property
    def miss_rate(self) -> float:
        """As in `ReaderScores`."""
        return self._tested.miss_rate

    @property
    def false_commands(self) -> FalseCommands | None:
        """None without `not_commands`."""
        return self._tested.false_commands

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, as `vsr-sdk eval --format json` prints them."""
        clips = [
            {
                "file": str(clip.path),
                "span": clip.span,
                "label": clip.text,
                **{name: reader.results[index].text for name, reader in self.readers.items()},
                "suggestion": self._tested.results[index].suggestion,
            }
            for index, clip in enumerate(self.clips)
        ]
        return {
            **{name: _reader_as_dict(reader) for name, reader in self.readers.items()},
            "comparison": self.comparison and {"verdict": self.comparison.verdict, **asdict(self.comparison)},
            "clips": clips,
            "left_out": list(map(asdict, self.left_out)),
            "unreadable": list(map(asdict, self.unreadable)),
        }

    def lines(self) -> Iterator[str]:
        """Internal: the text, in which a file's name may hold any character."""
        sentences = len(self.clips) - sum(command.clips for command in self.commands)
        if self.commands:
            yield from command_table(self.commands)
            yield from _false_command_lines("False commands", self.false_commands)
        yield (
            f"{len(self.clips)} clips scored, {len(self.unreadable)} of them unreadable; "
            f"{len(self.left_out)} left out"
        )
        if sentences and self.commands:
            yield f"The {sentences} clips that are no own command:"
        yield from score_lines({name: one.score for name, one in self.readers.items()}, sentences > 0)
        for name, reader in self.readers.items():
            state = "calibrated" if reader.calibrated else "not calibrated"
            clips = f"{reader.rejected} clip{'s' * (reader.rejected != 1)}"
            yield f"{name}: {clips} rejected; confidences are {state}"
            yield from (f"  {level}: {one}" for level, one in reader.confidence.items())
            if reader.false_commands and not reader.commands:
                yield from _false_command_lines("  not commands", reader.false_commands)
        if self.comparison:
            yield verdict_line(self.comparison)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    @property
    def _tested(self) -> ReaderScores:
        return self.readers.get("personalised") or self.readers["base"]


def outcome_of(label: str, result: Transcript) -> Outcome:
    if result.text:
        return "right" if phrase_key(result.text) == phrase_key(label) else "wrong"
    return "offered" if phrase_key(result.suggestion or "") == phrase_key(label) else "missed"


def command_scores(readings: Iterable[tuple[str, Transcript]]) -> tuple[CommandScore, ...]:
    """From labels and their results. A command is named as its first label spells it."""
    texts, counts = dict[tuple[str, ...], str](), defaultdict[str, Counter[str]](Counter)
    for label, result in readings:
        counts[texts.setdefault(phrase_key(label), label)][outcome_of(label, result)] += 1
    return tuple(CommandScore(text, **outcomes) for text, outcomes in counts.items())


def total_of(commands: Sequence[CommandScore]) -> CommandScore:
    return CommandScore("all", *(sum(getattr(one, outcome) for one in commands) for outcome in OUTCOMES))


def command_table(commands: Sequence[CommandScore]) -> Iterator[str]:
    """The text comes last, because its width on a terminal depends on its script."""
    total = total_of(commands)
    yield (
        f"Own commands: {total.right} of {total.clips} right, {total.offered} offered, "
        f"{total.missed} missed, {total.wrong} wrong"
    )
    yield "".join(f"{outcome:>9}" for outcome in OUTCOMES)
    for command in commands:
        yield "".join(f"{getattr(command, outcome):>9}" for outcome in OUTCOMES) + f"  {command.text}"


def score_lines(scores: Mapping[str, Score], by_position: bool = False) -> Iterator[str]:
    width = max(map(len, scores))
    for name, score in scores.items():
        yield f"{name:<{width}}  WER {score.wer}"
        yield f"{'':<{width}}  CER {score.cer}"
        if by_position:
            yield f"{'':<{width}}  word errors by position: {' '.join(map(str, score.errors_by_position))}"


def verdict_line(comparison: Comparison) -> str:
    return f"Verdict: {comparison.verdict}. The prompt changes the WER by {comparison.in_points}."


def _false_command_lines(title: str, false: FalseCommands | None) -> Iterator[str]:
    yield f"{title}: {false or 'not measured. Give clips of other speech with --not-commands.'}"
    for file, texts in false.commands.items() if false else ():
        yield f"    {file}: {' / '.join(texts)}"


def _reader_as_dict(reader: ReaderScores) -> dict[str, Any]:
    score, false = reader.score, reader.false_commands
    return {
        "wer": {"rate": score.wer.rate, **asdict(score.wer)},
        "cer": {"rate": score.cer.rate, **asdict(score.cer)},
        "errors_by_position": score.errors_by_position,
        "commands": list(map(asdict, reader.commands)),
        "rejected": reader.rejected,
        "miss_rate": reader.miss_rate,
        "confidence": {level: asdict(one) for level, one in reader.confidence.items()},
        "false_commands": false and {"per_clip": false.per_clip, "per_hour": false.per_hour, **asdict(false)},
    }

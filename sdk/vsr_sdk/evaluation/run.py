"""`evaluate`: one reader on labelled clips, beside the base model that its prompt must beat."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.evaluation import folder
from vsr_runtime.evaluation.error_rates import compare, score
from vsr_runtime.evaluation.reliability import reliabilities
from vsr_runtime.progress import OnProgress, quietly
from vsr_runtime.recognizer import PromptSource, Recognizer, open_prompt
from vsr_runtime.text.labels import LabelledClip, read_labels, videos_in
from vsr_runtime.text.normalisation import phrase_key, spoken_words
from vsr_sdk.evaluation.report import EvaluationReport, ReaderScores, command_scores, total_of

PathLike = str | os.PathLike[str]


def evaluate(
    video: PathLike,
    *,
    prompt: PromptSource = None,
    engine: PathLike | None = None,
    labels: PathLike | None = None,
    not_commands: PathLike | None = None,
    cropped: bool = False,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> EvaluationReport:
    """Scores a reader on labelled clips, and says whether its prompt helps. It needs no PyTorch.

    Args:
        video: A folder of labelled clips that the prompt has not seen.
        prompt: As for `Recognizer`.
        engine: As for `Recognizer`.
        labels: A CSV, TSV or JSON Lines file, in place of the folder's `metadata.csv`.
        not_commands: A folder of clips that must give no text. They need no labels.
        cropped: The clips are already aligned mouth crops.
        on_progress: Called with each `Progress`.
        options: Those of `Recognizer`, such as `sensitivity`.

    Raises:
        LabelError, VideoError, EngineError, PromptError, GrammarError, BackendError
    """
    job = EvaluationJob(
        _path("video", video), _optional("labels", labels), _optional("not_commands", not_commands), cropped
    )
    reader = Recognizer(engine, prompt, **options)
    return job.run(reader, OwnCommands.of(prompt, options), on_progress or quietly)[0]


@dataclass(frozen=True)
class OwnCommands:
    """Which labels a reader matches against recorded takes, and does not decode."""

    keys: frozenset[tuple[str, ...]]
    alone: bool
    """It reads nothing else, so any other label is a command that the book lacks."""

    @classmethod
    def of(cls, source: PromptSource, options: Mapping[str, Any]) -> "OwnCommands | None":
        """None without a prompt."""
        if (prompt := open_prompt(source)) is None:
            return None
        keys = frozenset(() if options.get("free") else map(phrase_key, prompt.recorded.values()))
        more = (
            prompt.header.grammar
            or prompt.header.dictation
            or options.get("grammar")
            or options.get("phrases")
        )
        return cls(keys, bool(keys) and not more)

    def includes(self, clip: LabelledClip) -> bool:
        return self.alone or phrase_key(clip.text) in self.keys


@dataclass(frozen=True)
class EvaluationJob:
    video: Path
    labels: Path | None = None
    not_commands: Path | None = None
    cropped: bool = False
    sensitivities: Sequence[float] = ()
    """Further operating points to score in the same pass."""

    def run(
        self, reader: Recognizer, own: OwnCommands | None, on_progress: OnProgress
    ) -> tuple[EvaluationReport, dict[float, ReaderScores]]:
        labelled = clips, left_out = read_labels(self.video, self.labels)
        if self.not_commands:
            videos_in(self.not_commands)  # refuses an empty folder before the work
        is_command = [own is not None and own.includes(clip) for clip in clips]
        scored = [index for index, command in enumerate(is_command) if all(is_command) or not command]
        readers = {"base": reader}
        if own is not None:
            readers = ({} if all(is_command) else _base_of(reader)) | {"personalised": reader}
        sweep = {str(one): reader.with_options(sensitivity=one, reject=True) for one in self.sensitivities}
        read = folder.evaluate(sweep | readers, self.video, labelled, on_progress, self.cropped)
        false = (
            folder.count_false_commands(sweep | readers, self.not_commands, on_progress, self.cropped)
            if self.not_commands
            else {}
        )
        truths = [clips[index].words for index in scored]

        def words_of(name: str) -> list[tuple[str, ...]]:
            return [spoken_words(read.transcripts[name][index].text) for index in scored]

        def scores_of(name: str, one: Recognizer) -> ReaderScores:
            results, commands, no_text = read.transcripts[name], list[tuple[str, Transcript]](), 0
            for clip, result, command in zip(clips, results, is_command, strict=True):
                if command:
                    commands.append((clip.text, result))
                else:
                    no_text += not result.text
            by_command = command_scores(commands)
            return ReaderScores(
                score=score(truths, words_of(name)),
                commands=() if name == "base" else by_command,
                rejected=read.rejected(name),
                miss_rate=(no_text + len(commands) - total_of(by_command).right) / len(clips),
                false_commands=false.get(name),
                calibrated=one.calibrated,
                confidence=reliabilities(results, [clip.words for clip in clips]),
                results=tuple(results),
            )

        report = EvaluationReport(
            readers={name: scores_of(name, one) for name, one in readers.items()},
            comparison=compare(truths, *map(words_of, readers)) if len(readers) == 2 else None,
            clips=tuple(clips),
            left_out=tuple(left_out),
            unreadable=tuple(read.unreadable),
        )
        return report, {float(name): scores_of(name, one) for name, one in sweep.items()}


def _base_of(reader: Recognizer) -> dict[str, Recognizer]:
    """There is none where the base model can spell nothing that this user says."""
    with suppress(GrammarError):
        base = reader.unadapted()
        base.check()
        return {"base": base}
    return {}


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise LabelError(f"{name} must be a path, not {type(value).__name__}.")
    return Path(value)


def _optional(name: str, value: object) -> Path | None:
    return None if value is None else _path(name, value)

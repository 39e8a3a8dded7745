"""Two engines on one person's own commands: each learns the same takes, and reads the same held-out ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.enrolment.recordings import Clips, listed
from vsr_runtime.errors import LabelError
from vsr_runtime.evaluation.error_rates import compare
from vsr_runtime.evaluation.folder import FalseCommands, count_false_commands
from vsr_runtime.formats.scores import Comparison
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.labels import LabelledClip, LeftOut, read_labels, videos_in
from vsr_runtime.text.normalisation import phrase_key
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_sdk.evaluation.report import CommandScore, command_scores, command_table, outcome_of

_MOST_FOLDS = 5
Crops = dict[LabelledClip, LipClip]
Fold = tuple[Sequence[LabelledClip], Sequence[LabelledClip]]
"""The takes to enrol, and those to read."""


@dataclass(frozen=True)
class EngineScores:
    engine: str
    commands: tuple[CommandScore, ...]
    false_commands: FalseCommands | None


@dataclass(frozen=True)
class EngineComparison:
    engines: tuple[EngineScores, ...]
    comparison: Comparison
    """Of the share of takes that are not read right, from the first engine to the second."""
    left_out: tuple[LeftOut, ...]

    @property
    def better(self) -> str | None:
        first, second = (one.engine for one in self.engines)
        return {"helped": second, "hurt": first}.get(self.comparison.verdict)

    def lines(self) -> Iterator[str]:
        for one in self.engines:
            yield one.engine
            yield from command_table(one.commands)
            if one.false_commands:
                yield f"False commands: {one.false_commands}"
            yield ""
        first, second = (one.engine for one in self.engines)
        yield f"From {first} to {second}, takes not read right change by {self.comparison.in_points}."
        yield f"Verdict: {self.better} reads more right." if self.better else "Verdict: no evidence."

    def to_dict(self) -> dict[str, Any]:
        return {"better": self.better, **asdict(self)}


@dataclass(frozen=True)
class EngineTrial:
    video: Path
    test: Path | None
    """Without it, the takes of `video` are cross-validated."""
    not_commands: Path | None
    cropped: bool
    backend: str

    def run(self, engines: Sequence[str], on_progress: OnProgress) -> EngineComparison:
        readers = [Recognizer(engine, backend=self.backend) for engine in engines]
        takes = Clips(*read_labels(self.video))
        tests = Clips(*read_labels(self.test)) if self.test else Clips([])
        if self.not_commands:
            videos_in(self.not_commands)  # refuses an empty folder before the work
        left_out = [*takes.left_out, *tests.left_out]
        for problem in left_out:
            on_progress(Progress("cropping", 0, len(takes.labels), f"left out {problem}"))
        labels = [*takes.labels, *tests.labels]
        crops: dict[CropSpec, Crops] = {}
        for spec in dict.fromkeys(reader.crop_spec for reader in readers):
            # The test is paired, so a clip that one engine's crop loses is lost to both.
            crops[spec] = {
                one.label: one.lips for one in takes.crop(labels, spec, self.cropped, left_out, on_progress)
            }
            labels = list(crops[spec])
        enrolled, held = ([one for one in part.labels if one in crops[spec]] for part in (takes, tests))
        folds = [(enrolled, held)] if self.test else list(_folds(enrolled))
        scored = [label for _, part in folds for label in part]
        if len({phrase_key(one.text) for one in enrolled}) < 2 or not scored:
            raise LabelError(
                f"{self.video}: comparing needs two commands or more, and takes of them to hold out. "
                f"Record each three times or more.{listed(left_out)}"
            )
        scores, errors = [], []
        for engine, reader in zip(engines, readers, strict=True):
            lips, results = crops[reader.crop_spec], list[Transcript]()
            enrol = partial(self._enrolled, engine, reader, lips)
            for chosen, part in folds:
                on_progress(Progress(f"reading with {engine}", len(results), len(scored)))
                own = enrol(chosen)
                results += [own.read(lips[label]) for label in part]
            false = None
            if self.not_commands:
                own = own if self.test else enrol(enrolled)
                false = count_false_commands({"": own}, self.not_commands, on_progress, self.cropped)[""]
            readings = [(label.text, result) for label, result in zip(scored, results, strict=True)]
            scores.append(EngineScores(engine, command_scores(readings), false))
            errors.append([[outcome_of(*reading)] for reading in readings])
        return EngineComparison(tuple(scores), compare([["right"]] * len(scored), *errors), tuple(left_out))

    def _enrolled(
        self, engine: str, reader: Recognizer, crops: Crops, takes: Sequence[LabelledClip]
    ) -> Recognizer:
        book, by_text = PhraseBook(engine=engine, backend=self.backend), defaultdict(list)
        for take in takes:
            by_text[take.text].append(crops[take])
        for text, own in by_text.items():
            book.add(text, own)
        return reader.with_prompt(book.to_bytes())


def _folds(takes: Sequence[LabelledClip]) -> Iterator[Fold]:
    """Stratified k-fold cross-validation. A command's only take is never held out."""
    counts, fold_of = Counter[tuple[str, ...]](), {}
    for take in takes:
        fold_of[take] = counts[phrase_key(take.text)] % _MOST_FOLDS
        counts[phrase_key(take.text)] += 1
    for fold in range(_MOST_FOLDS):
        if held := [take for take in takes if fold_of[take] == fold and counts[phrase_key(take.text)] > 1]:
            yield [take for take in takes if take not in held], held

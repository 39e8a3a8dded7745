"""Scores readers on a folder of labelled clips."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import VideoError
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.evaluation.reliability import Reliability, reliabilities
from vsr_runtime.formats.scores import Score
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.labels import LabelledClip, LeftOut, read_labels
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips


@dataclass(frozen=True)
class Evaluation:
    clips: list[LabelledClip]
    transcripts: dict[str, list[Transcript]]
    scores: dict[str, Score]
    left_out: list[LeftOut]
    """Clips and labels without a partner. They are not scored."""
    unreadable: list[LeftOut]
    """Their words count as missed, so a reader gains nothing by failing on a hard clip."""

    def rejected(self, name: str) -> int:
        """Their words count as missed too."""
        return sum(result.reason is not None for result in self.transcripts[name])

    def reliability(self, name: str) -> dict[str, Reliability]:
        return reliabilities(self.transcripts[name], [clip.words for clip in self.clips])


def evaluate(
    readers: Mapping[str, Recognizer],
    folder: Path,
    labels: Path | None = None,
    on_progress: OnProgress = quietly,
) -> Evaluation:
    """The readers share one engine, so each clip is cropped once."""
    clips, left_out = read_labels(folder, labels)
    for problem in left_out:
        on_progress(Progress("reading", 0, len(clips), f"left out {problem}"))
    spec = next(iter(readers.values())).crop_spec
    unreadable: list[LeftOut] = []

    def read(clip: LabelledClip) -> dict[str, Transcript]:
        lips = extract_lips(clip.path, spec)
        return {name: reader.read(lips) for name, reader in readers.items()}

    results = dict(crop_many(clips, read, on_progress, unreadable, "reading", "counted as missed:"))
    transcripts = {
        name: [results[c][name] if c in results else Transcript() for c in clips] for name in readers
    }
    if len(unreadable) == len(clips):
        raise VideoError(f"{folder}: no clip can be read. For example, {unreadable[0]}")
    truths = [clip.words for clip in clips]
    scores = {
        name: score(truths, [spoken_words(one.text) for one in read]) for name, read in transcripts.items()
    }
    return Evaluation(clips, transcripts, scores, left_out, unreadable)

"""Scores what readers return for a folder of labelled clips, and for one of things that are no command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import VideoError
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.scores import Score
from vsr_runtime.limits import FPS, MAX_VIDEO_SECONDS
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.streaming.recording import read_together
from vsr_runtime.text.labels import LabelledClip, LeftOut, read_labels, videos_in
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import naming, track_mouths
from vsr_runtime.vision.frames import FrameOptions

Readers = Mapping[str, Recognizer]
"""They share one crop, so that each clip is tracked once."""


@dataclass(frozen=True)
class Evaluation:
    clips: list[LabelledClip]
    transcripts: dict[str, list[Transcript]]
    scores: dict[str, Score]
    unreadable: list[LeftOut]
    """Their words count as missed, so a reader gains nothing by failing on a hard clip."""

    def rejected(self, name: str) -> int:
        """Their words count as missed too."""
        return sum(result.reason is not None for result in self.transcripts[name])

    def miss_rate(self, name: str) -> float:
        return sum(not result.text for result in self.transcripts[name]) / len(self.clips)


@dataclass(frozen=True)
class FalseCommands:
    """What a reader gave for clips that are no command."""

    clips: int
    seconds: float
    """Of the clips that could be read."""
    commands: dict[str, list[str]]
    """What was read, by file, for each clip that gave something."""

    @property
    def per_clip(self) -> float:
        """The share of the clips that gave any."""
        return len(self.commands) / self.clips

    @property
    def per_hour(self) -> float:
        return 3600 * sum(map(len, self.commands.values())) / self.seconds

    def __str__(self) -> str:
        return (
            f"{len(self.commands)} of {self.clips} clips ({self.per_clip:.1%}) gave a false command, "
            f"{self.per_hour:.1f} an hour over {self.seconds / 60:.1f} minutes"
        )


def evaluate(
    readers: Readers,
    folder: Path,
    labelled: tuple[list[LabelledClip], list[LeftOut]] | None = None,
    on_progress: OnProgress = quietly,
    cropped: bool = False,
) -> Evaluation:
    clips, left_out = labelled or read_labels(folder)
    *_, reader = readers.values()
    notes = [f"left out {problem}" for problem in left_out] + [clip.ambiguity for clip in clips]
    for clip in {clip.words: clip for clip in reversed(clips)}.values():
        if words := reader.cannot_read(clip.words):
            notes.append(
                f"{clip.name}: the engine cannot spell or read {', '.join(map(repr, words))}, "
                "which will count as wrong."
            )
    for note in filter(None, notes):
        on_progress(Progress("reading", 0, len(clips), note))
    results, unreadable = _read_all(readers, clips, folder, cropped, on_progress, "counted as missed:")
    transcripts = {
        name: [results[c][0][name] if c in results else Transcript() for c in clips] for name in readers
    }
    truths = [clip.words for clip in clips]
    scores = {
        name: score(truths, [spoken_words(one.text) for one in read]) for name, read in transcripts.items()
    }
    return Evaluation(clips, transcripts, scores, unreadable)


def count_false_commands(
    readers: Readers, folder: Path, on_progress: OnProgress = quietly, cropped: bool = False
) -> dict[str, FalseCommands]:
    results, _ = _read_all(readers, videos_in(folder), folder, cropped, on_progress, "left out")
    seconds = sum(length for _, length in results.values())

    def commands(name: str) -> dict[str, list[str]]:
        said = {
            clip.name: [one.text for one in read[name].utterances if one.text]
            for clip, (read, _) in results.items()
        }
        return {file: texts for file, texts in said.items() if texts}

    return {name: FalseCommands(len(results), seconds, commands(name)) for name in readers}


def _read_all(
    readers: Readers,
    clips: Sequence[LabelledClip],
    folder: Path,
    cropped: bool,
    on_progress: OnProgress,
    outcome: str,
) -> tuple[dict[LabelledClip, tuple[dict[str, Transcript], float]], list[LeftOut]]:
    spec, unreadable = next(iter(readers.values())).crop_spec, list[LeftOut]()
    for reader in readers.values():
        reader.check()

    def read(clip: LabelledClip) -> tuple[dict[str, Transcript], float]:
        pipelines = [reader.pipeline() for reader in readers.values()]
        options, ticks = FrameOptions(span=clip.span, cropped=cropped), count()
        with naming(clip.path):
            frames = track_mouths(clip.path, spec, options, MAX_VIDEO_SECONDS)
            results = read_together((frame for frame, _ in zip(frames, ticks, strict=False)), pipelines)
        return dict(zip(readers, results, strict=True)), next(ticks) / FPS

    results = dict(crop_many(clips, read, on_progress, unreadable, f"reading {folder.name}", outcome))
    if not results:
        raise VideoError(f"{folder}: no clip can be read. For example, {unreadable[0]}")
    return results, unreadable

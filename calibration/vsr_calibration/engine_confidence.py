"""Calibrates an engine's confidences, for each way in which it can read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vsr_calibration.confidence import VIEWS, Example, fit_confidence, views_of
from vsr_runtime.decoding.confidence import applied_to
from vsr_runtime.decoding.decoder import Writer
from vsr_runtime.errors import EngineError, GrammarError, LabelError, VsrError
from vsr_runtime.evaluation.reliability import Reliability, reliabilities
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.calibration import Calibration
from vsr_runtime.formats.manifest import BUILT_IN_ENGINES, FORMAT, MANIFEST_FILE
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.engine import Engine
from vsr_runtime.phrases.decoding_graph import Vocabulary
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.streaming.clip_reader import ClipReader
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, read_labels
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import CropSpec, LipClip

FEWEST_CLIPS, MOST_CLIPS = 20, 300
_FOLDS = 5
Labelled = tuple[LipClip, tuple[str, ...]]


@dataclass(frozen=True)
class Fitted:
    calibration: Calibration
    before: Reliability
    after: Reliability
    """Of words, with each clip scored by a fit that had not seen it."""


def calibrate_engine(
    name: str, folders: Sequence[Path], on_progress: OnProgress = quietly
) -> dict[str, Fitted]:
    if name in (folder.name for folder in BUILT_IN_ENGINES.iterdir()):
        raise EngineError(f"{name} is built in, and stays as it is. Make your own with `vsr-sdk export`.")
    engine = Engine(name)
    labels = [clip for folder in folders for clip in read_labels(folder)[0]]
    count = min(len(labels), MOST_CLIPS)
    spread = [labels[index * len(labels) // count] for index in range(count)]
    clips = list(_cropped(spread, engine.manifest.crop, on_progress))
    if len(clips) < FEWEST_CLIPS:
        raise LabelError(
            f"calibration needs {FEWEST_CLIPS} usable labelled clips or more, and has {len(clips)}."
        )
    fitted, empty = {}, fill_slots(engine.manifest.slots, {})
    for vocabulary in _ways_of_reading(engine, clips):
        reader = ClipReader(engine.graphs, empty, vocabulary, {}, rejects=True)
        examples: list[list[Example]] = []
        for seed, (clip, truth) in enumerate(clips):
            on_progress(Progress(vocabulary.mode, seed, len(clips)))
            views = [replace(clip, crops=crops) for crops in views_of(clip.crops, seed)]
            # Only what is accepted gets a confidence.
            guesses = [(view, reader.guess(view)) for view in views]
            examples.append([(guess, truth) for view, guess in guesses if reader.judge(view, guess).words])
        if sum(map(len, examples)) >= VIEWS * FEWEST_CLIPS // 2:
            fitted[vocabulary.mode] = _fit(examples)
    if not fitted:
        raise LabelError("the engine reads too few of these clips to be calibrated on them.")
    confidence = {mode: one.calibration for mode, one in fitted.items()}
    write_file(engine.folder / MANIFEST_FILE, FORMAT.dump(replace(engine.manifest, confidence=confidence)))
    return fitted


def _cropped(labels: Sequence[LabelledClip], spec: CropSpec, on_progress: OnProgress) -> Iterator[Labelled]:
    for done, label in enumerate(labels, start=1):
        note = None
        try:
            yield extract_lips(label.path, spec), label.words
        except VsrError as error:
            note = f"left out {label.left_out(error)}"
        on_progress(Progress("cropping", done, len(labels), note))


def _ways_of_reading(engine: Engine, clips: list[Labelled]) -> Iterator[Vocabulary]:
    manifest, texts = engine.manifest, list(dict.fromkeys(" ".join(truth) for _, truth in clips))
    # Some of what is said to a list of phrases is not on it.
    listed = [text for index, text in enumerate(texts) if index % 7 < 6]
    grammars = [None, Grammar(phrases=listed), *([Grammar(manifest.grammar)] if manifest.grammar else [])]
    for writer in (None, *([Writer(manifest.decoder.kind, engine.speller)] if manifest.decoder else [])):
        for grammar in grammars:
            try:
                yield Vocabulary.of(manifest.output, engine.tokenizer, grammar, writer)
            except GrammarError:  # the labels hold a word that this search cannot spell
                continue


def _fit(clips: list[list[Example]]) -> Fitted:
    def without(fold: int) -> Calibration:
        kept = [one for index, own in enumerate(clips) if index % _FOLDS != fold for one in own]
        return fit_confidence(kept, None)

    folds = [without(fold) for fold in range(_FOLDS)]
    scored = [(folds[index % _FOLDS], *one) for index, own in enumerate(clips) for one in own]
    truths = [truth for _, _, truth in scored]
    before = reliabilities([guess for _, guess, _ in scored], truths)["words"]
    after = reliabilities([applied_to(fit, guess) for fit, guess, _ in scored], truths)["words"]
    return Fitted(replace(without(-1), clips=len(clips)), before, after)

"""Calibrates an engine's confidences, for each way in which it can read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vsr_calibration.confidence import VIEWS, Example, fit_confidence, views_of
from vsr_runtime.decoding.confidence import applied_to
from vsr_runtime.decoding.decoder import DecoderConfig
from vsr_runtime.errors import EngineError, GrammarError, LabelError
from vsr_runtime.evaluation.reliability import Reliability, reliabilities
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.calibration import Calibration
from vsr_runtime.formats.manifest import BUILT_IN_ENGINES, FORMAT, MANIFEST_FILE
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.engine import Engine
from vsr_runtime.phrases.decoding_graph import DecodingGraph
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.streaming.clip_reader import ClipReader
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import LipClip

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
    cropped = crop_many(spread, lambda label: extract_lips(label.path, engine.manifest.crop), on_progress)
    clips = [(lips, label.words) for label, lips in cropped]
    if len(clips) < FEWEST_CLIPS:
        raise LabelError(
            f"calibration needs {FEWEST_CLIPS} usable labelled clips or more, and has {len(clips)}."
        )
    fitted, empty = {}, fill_slots(engine.manifest.slots, {})
    for graph in _ways_of_reading(engine, clips):
        reader = ClipReader(engine.graphs, empty, graph, {}, rejects=True)
        examples: list[list[Example]] = []
        for seed, (clip, truth) in enumerate(clips):
            on_progress(Progress(graph.mode, seed, len(clips)))
            views = [replace(clip, crops=crops) for crops in views_of(clip.crops, seed)]
            # Only what is accepted gets a confidence.
            hypotheses = [(view, reader.hypothesis(view)) for view in views]
            examples.append(
                [
                    (hypothesis, truth)
                    for view, hypothesis in hypotheses
                    if reader.judge(view, hypothesis).words
                ]
            )
        if sum(map(len, examples)) >= VIEWS * FEWEST_CLIPS // 2:
            fitted[graph.mode] = _fit(examples)
    if not fitted:
        raise LabelError("the engine reads too few of these clips to be calibrated on them.")
    confidence = {mode: one.calibration for mode, one in fitted.items()}
    write_file(engine.folder / MANIFEST_FILE, FORMAT.dump(replace(engine.manifest, confidence=confidence)))
    return fitted


def _ways_of_reading(engine: Engine, clips: list[Labelled]) -> Iterator[DecodingGraph]:
    manifest, texts = engine.manifest, list(dict.fromkeys(" ".join(truth) for _, truth in clips))
    # Some of what is said to a list of phrases is not on it.
    listed = [text for index, text in enumerate(texts) if index % 7 < 6]
    grammars = [None, Grammar(phrases=listed), *([Grammar(manifest.grammar)] if manifest.grammar else [])]
    for decoder_config in (
        None,
        *([DecoderConfig(manifest.decoder.kind, engine.text_tokenizer)] if manifest.decoder else []),
    ):
        for grammar in grammars:
            try:
                yield DecodingGraph.of(manifest.output, engine.tokenizer, grammar, decoder_config)
            except GrammarError:  # the labels hold a word that this search cannot spell
                continue


def _fit(clips: list[list[Example]]) -> Fitted:
    def without(fold: int) -> Calibration:
        kept = [one for index, own in enumerate(clips) if index % _FOLDS != fold for one in own]
        return fit_confidence(kept, None)

    folds = [without(fold) for fold in range(_FOLDS)]
    scored = [(folds[index % _FOLDS], *one) for index, own in enumerate(clips) for one in own]
    truths = [truth for _, _, truth in scored]
    before = reliabilities([hypothesis for _, hypothesis, _ in scored], truths)["words"]
    after = reliabilities([applied_to(fit, hypothesis) for fit, hypothesis, _ in scored], truths)["words"]
    return Fitted(replace(without(-1), clips=len(clips)), before, after)

"""Fits an engine's verifier, for each way in which it can read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vsr_calibration.phrase_examples import phrase_examples
from vsr_calibration.regression import Example, fit_calibration
from vsr_calibration.splits import SPLITS_FILE, held_out
from vsr_calibration.text_examples import Labelled, TextExamples
from vsr_runtime.decoding.decoder import DecoderConfig
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.errors import EngineError, LabelError
from vsr_runtime.evaluation.reliability import Reliability, reliabilities
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.calibration import Calibration, Calibrations, untuned
from vsr_runtime.formats.manifest import BUILT_IN_ENGINES, FORMAT, MANIFEST_FILE, read_manifest
from vsr_runtime.inference.engine import Engine
from vsr_runtime.phrases.decoding_graph import Lexicon
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, read_labels, videos_in
from vsr_runtime.user import User
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import LipClip

FEWEST_CLIPS, MOST_CLIPS = 20, 300
_FOLDS = 5


@dataclass(frozen=True)
class Scores:
    words: Reliability | None
    missed: float
    """The share of right readings that are rejected."""
    false_commands: float
    """The share of wrong ones, staged and real, that are accepted."""


@dataclass(frozen=True)
class Fitted:
    calibration: Calibration
    before: Scores
    after: Scores
    """With each clip scored by a fit that had not seen it."""


def calibrate_engine(
    name: str,
    folders: Sequence[Path],
    not_commands: Sequence[Path] = (),
    own_phrases: Sequence[Path] = (),
    on_progress: OnProgress = quietly,
) -> dict[str, Fitted]:
    """Each folder of `own_phrases` holds several takes of each of one person's phrases."""
    if name in (folder.name for folder in BUILT_IN_ENGINES.iterdir()):
        raise EngineError(f"{name} is built in, and stays as it is. Make your own with `vsr-sdk export`.")
    user = User(Engine(name), None)

    def cropped(labels: Sequence[LabelledClip]) -> list[tuple[LabelledClip, LipClip]]:
        count = min(len(labels), MOST_CLIPS)
        spread = [labels[index * len(labels) // count] for index in range(count)]
        spec = user.engine.manifest.crop
        return list(
            crop_many(
                spread, lambda one: extract_lips(one.path, spec, FrameOptions(span=one.span)), on_progress
            )
        )

    clips = [
        (lips, label.words)
        for label, lips in cropped([one for folder in folders for one in _unseen(folder, on_progress)])
    ]
    if not_commands and not folders:
        raise LabelError("--not-commands calibrates sentences, so give their clips with --video, or drop it.")
    if folders and len(clips) < FEWEST_CLIPS:
        raise LabelError(
            f"calibration needs {FEWEST_CLIPS} usable labelled clips or more, and has {len(clips)}."
        )
    talk = [lips for _, lips in cropped([one for folder in not_commands for one in videos_in(folder)])]
    examples = list(text_examples(user, clips, talk, on_progress)) if clips else []
    for person, folder in enumerate(own_phrases):
        user.require_features()
        takes = [(" ".join(label.words), lips) for label, lips in cropped(_unseen(folder, on_progress))]
        examples += phrase_examples(takes, user.encode, person * MOST_CLIPS)
    usable = {
        mode: own
        for mode, own in by_mode(examples).items()
        if 2 * len({one.clip for one in own if one.said}) >= FEWEST_CLIPS
    }
    if not usable:
        raise LabelError("the engine reads too few of these clips to be calibrated on them.")
    fitted = {mode: _fit(own) for mode, own in usable.items()}
    kept = {mode: own for mode, own in user.engine.manifest.confidence.items() if untuned(mode) not in fitted}
    store_calibrations(user.engine.folder, kept | {mode: one.calibration for mode, one in fitted.items()})
    return fitted


def _unseen(folder: Path, on_progress: OnProgress) -> list[LabelledClip]:
    """A backbone is overconfident on its training clips, so they cannot calibrate it."""
    clips = read_labels(folder)[0]
    unseen = held_out(folder, clips)
    if skipped := len(clips) - len(unseen):
        note = f"marks {skipped} of {len(clips)} clips as training, or does not list them. They are skipped."
        on_progress(Progress("cropping", 0, len(unseen), f"{folder / SPLITS_FILE} {note}"))
    return unseen


def store_calibrations(engine: Path, calibrations: Calibrations) -> None:
    write_file(engine / MANIFEST_FILE, FORMAT.dump(replace(read_manifest(engine), confidence=calibrations)))


def text_examples(
    user: User, clips: Sequence[Labelled], talk: Sequence[LipClip], on_progress: OnProgress = quietly
) -> Iterator[Example]:
    """Clips are numbered in order, and the talk after them."""
    engine, manifest = user.engine, user.engine.manifest
    grammar = Grammar(manifest.grammar) if manifest.grammar else None
    searches = [
        None,
        *([DecoderConfig(manifest.decoder.kind, engine.text_tokenizer)] if manifest.decoder else []),
    ]
    for search in searches:
        lexicon = Lexicon(manifest.output, engine.tokenizer, search, engine.words)
        staged = TextExamples(user.encode, lexicon, grammar, clips, framing=engine.framing)
        for number in range(len(clips) + len(talk)):
            on_progress(
                Progress(
                    f"reading with {search.kind if search else manifest.output}",
                    number,
                    len(clips) + len(talk),
                )
            )
            yield from (
                staged.of_clip(number)
                if number < len(clips)
                else staged.of_talk(talk[number - len(clips)], number)
            )


def by_mode(examples: Iterable[Example]) -> dict[str, list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.hypothesis.mode].append(example)
    return dict(groups)


def _fit(examples: list[Example]) -> Fitted:
    mode = examples[0].hypothesis.mode
    folds = [
        Verifier({mode: fit_calibration([one for one in examples if one.clip % _FOLDS != fold] or examples)})
        for fold in range(_FOLDS)
    ]
    return Fitted(
        fit_calibration(examples), _scores(examples, [Verifier({})] * _FOLDS), _scores(examples, folds)
    )


def _scores(examples: list[Example], folds: list[Verifier]) -> Scores:
    verifiers = (folds[one.clip % _FOLDS] for one in examples)
    read = [
        own.transcript(own.verdict([one.hypothesis])) for one, own in zip(examples, verifiers, strict=True)
    ]
    spoken = [(result, one.said) for result, one in zip(read, examples, strict=True) if one.said]
    accepted = sum(bool(result.words) for result, _ in spoken)
    return Scores(
        words=reliabilities([result for result, _ in spoken], [said for _, said in spoken]).get("words"),
        missed=1 - accepted / len(spoken),
        false_commands=(sum(bool(result.words) for result in read) - accepted)
        / max(len(read) - len(spoken), 1),
    )

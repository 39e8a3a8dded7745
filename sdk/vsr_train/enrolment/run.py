"""Enrolment: a folder of one person's labelled clips in, their prompt file out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vsr_runtime.errors import EnrolmentError, TrainingError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.formats.prompt_file import Enrolment, Prompt, PromptHeader
from vsr_runtime.formats.scores import Score
from vsr_runtime.formats.templates import Templates
from vsr_runtime.phrases.decoding_graph import mode_of
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LeftOut
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.takes import Take, seconds_of
from vsr_train.enrolment.clips import listed, load_clips, require_enough
from vsr_train.enrolment.evaluator import Evaluator
from vsr_train.enrolment.held_out_check import Snapshot, tune_and_check
from vsr_train.enrolment.language import Language, language_of
from vsr_train.enrolment.mismatch import find_mismatches
from vsr_train.enrolment.phrase_templates import limit_for, make_templates, trimmed, with_limit
from vsr_train.enrolment.target import Target
from vsr_train.enrolment.tuning import Tuner, TuningSettings
from vsr_train.enrolment.user_confidence import refit
from vsr_train.enrolment.user_text import commonest, read_user_text, script_ngrams
from vsr_train.training.validation import Reading, base_reading

_USUAL_BYTES = 500_000


@dataclass(frozen=True)
class EnrolmentJob:
    folder: Path
    target: Target
    labels: Path | None = None
    seed: int = 0
    settings: TuningSettings = field(default_factory=TuningSettings)
    text: Path | None = None
    """More of what the user says or writes, for their n-gram LM."""
    whisper: str | None = None
    """The model that labels clips without a text from their sound."""


@dataclass(frozen=True)
class EnrolmentReport:
    path: Path
    size: int
    method: str
    clips: int
    seconds: float
    held_out: int
    before: Score
    after: Score
    """Both are measured on the held-out clips, before those joined the training."""
    strength: float
    """Under 1 where the prompt had to be weakened to be no worse than none."""
    phrases: tuple[str, ...]
    unheard: tuple[str, ...]
    """Words of the default grammar that no clip says."""
    left_out: tuple[LeftOut, ...]
    habits: int
    """How many words and word sequences of the user's the prompt holds."""
    model_labelled: int
    """How many of the clips have labels from their sound."""


def enroll(
    job: EnrolmentJob, out: Path, force: bool = False, on_progress: OnProgress = quietly
) -> EnrolmentReport:
    target, backbone = job.target, job.target.backbone
    check_file_target(out, force)
    known = _known_ngrams(job)
    takes, left_out, model_labelled = load_clips(job.folder, job.labels, job.whisper, backbone, on_progress)
    tuner = Tuner(backbone, target.recipe, job.settings, job.seed, target.earlier_values)
    rivals = [base_reading(backbone.network), *([tuner.reading()] if target.earlier else [])]
    mismatches = find_mismatches(takes, rivals[-1], backbone)
    takes = _without(takes, mismatches, job.folder, on_progress)
    left_out += mismatches
    require_enough(len(takes), left_out, job.folder)

    language = language_of(takes, backbone, target.earlier.header if target.earlier else None)
    phrases, rules = language.phrases, language.rules
    unheard = _unheard(takes, backbone.grammar) if (rules or not phrases) and not target.earlier else ()

    def ngrams_of(script: Sequence[Take]) -> dict[str, int] | None:
        if not _takes_ngrams(backbone):
            return None
        # How often a phrase was recorded says nothing of how often it will be said.
        said = Counter[str]() if phrases else script_ngrams(script, language.grammar, backbone.text_tokenizer)
        return commonest(known + said) or None

    def on_step(step: int) -> None:
        on_progress(Progress("enrolling", step, tuner.steps))

    outcome = tune_and_check(tuner, takes, language, rivals, on_step, ngrams_of)
    if outcome.values is None:
        before, after = outcome.before.wer, outcome.after.wer
        advice = _advice(phrases, unheard) if before.errors else "These clips are read well as it is."
        raise EnrolmentError(
            f"{job.folder}: enrolment did not help, so nothing was written. On {outcome.held_out} held-out "
            f"clips, {before.errors} of {before.total} words were wrong before and {after.errors} after. "
            f"{advice}"
        )

    tensors = {name: value.cpu().numpy() for name, value in outcome.values.items()}
    so_far = target.earlier.header.enrolment if target.earlier else None
    clips, seconds = len(takes), seconds_of(takes)
    all_clips, all_seconds = (clips + so_far.clips, seconds + so_far.seconds) if so_far else (clips, seconds)
    scores = (outcome.held_out, outcome.before, outcome.after)
    method, enrolment = str(target.recipe), Enrolment(all_clips, all_seconds, *scores)
    header = PromptHeader(backbone.config.backbone, method, tuple(tensors), enrolment, phrases, rules)
    assert outcome.snapshot is not None
    templates, confidence = _personal(
        outcome.snapshot, tuner.reading(outcome.strength), takes, language, target
    )
    header = replace(header, confidence=confidence or None, templates=templates.index if templates else None)
    prompt = _with_ngrams(Prompt(header, tensors, templates=templates), ngrams_of(takes))
    prompt.save(out, force)
    facts = (out, out.stat().st_size, method, clips, seconds, *scores, outcome.strength, phrases, unheard)
    heard = sum(take.name in model_labelled for take in takes)
    return EnrolmentReport(*facts, tuple(left_out), len(prompt.header.habits or ()), heard)


def _personal(
    snapshot: Snapshot, read: Reading, takes: Sequence[Take], language: Language, target: Target
) -> tuple[Templates | None, Calibrations]:
    """The templates of the user's phrases, and their own calibration. `read` has the finished prompt."""
    evaluator, templates, phrases, network = (
        snapshot.evaluator,
        None,
        language.phrases,
        target.backbone.network,
    )
    if phrases and network.config.output == "ctc":
        templates = make_templates(trimmed(read), takes, phrases)
    if templates and snapshot.templates:
        limit = limit_for(snapshot.templates, snapshot.read, snapshot.held.repeats, phrases)
        templates, plain = with_limit(templates, limit), Evaluator(target.backbone, language.grammar)
        evaluator = plain.matching(with_limit(snapshot.templates, limit), phrases)
    mode = mode_of(network.decoder.spec.kind if network.decoder else network.config.output, language.grammar)
    return templates, refit(evaluator.decoder, snapshot.read, snapshot.held.takes, mode, target.confidence)


def _takes_ngrams(backbone: Backbone) -> bool:
    return backbone.language_model is None and backbone.network.config.output == "ctc"


def _known_ngrams(job: EnrolmentJob) -> Counter[str]:
    backbone, earlier = job.target.backbone, job.target.earlier
    known = Counter(earlier.header.habits if earlier else None)
    if job.text is None:
        return known
    if not _takes_ngrams(backbone):
        raise TrainingError(f"{job.text}: this backbone's search takes no n-grams from a text. Drop --text.")
    return known + read_user_text(job.text, backbone.text_tokenizer)


def _with_ngrams(prompt: Prompt, habits: dict[str, int] | None) -> Prompt:
    """As many as leave a prompt within its usual size."""
    small = len(prompt.to_bytes()) <= _USUAL_BYTES
    while habits:
        fuller = replace(prompt, header=replace(prompt.header, habits=habits))
        if not small or len(fuller.to_bytes()) <= _USUAL_BYTES:
            return fuller
        habits = commonest(habits, len(habits) * 3 // 4)
    return prompt


def _without(
    takes: list[Take], mismatches: list[LeftOut], folder: Path, on_progress: OnProgress
) -> list[Take]:
    for problem in mismatches:
        on_progress(Progress("checking labels", len(takes), len(takes), f"left out {problem}"))
    if 3 * len(mismatches) > len(takes):
        # The rest may be as wrong, only less plainly.
        raise EnrolmentError(
            f"{folder}: the labels of {len(mismatches)} of {len(takes)} clips do not match the lips, "
            f"so nothing was written. Check the label file.{listed(mismatches)}"
        )
    names = {problem.file for problem in mismatches}
    return [take for take in takes if take.name not in names]


def _unheard(takes: Sequence[Take], grammar: Grammar | None) -> tuple[str, ...]:
    said = {word for take in takes for word in take.words}
    return () if grammar is None else tuple(word for word in grammar.words if word not in said)


def _advice(phrases: tuple[str, ...], unheard: tuple[str, ...]) -> str:
    if phrases:
        return "Check the labels, and record each phrase three times or more, in even light."
    words = f" Include these words: {' '.join(unheard[:50])}." if unheard else ""
    return f"Record more sentences, as varied as you can, facing the camera in even light.{words}"

"""Trains a backbone from a corpus, with validation and resume."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from vsr_runtime.decoding.decoder import Decoder
from vsr_runtime.errors import TrainingError
from vsr_runtime.formats.atomic import check_folder_target
from vsr_runtime.formats.scores import Score
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.backbones.backbone import BACKBONE_FILES, Backbone, save_backbone
from vsr_train.data.corpus import Corpus
from vsr_train.data.footage import FOR_TRAINING, cached_footage, close_entries
from vsr_train.data.loading import load_takes
from vsr_train.data.training_clip import TrainingClip
from vsr_train.hardware import explaining_out_of_memory
from vsr_train.training.model_card import model_card
from vsr_train.training.objective import objective_for
from vsr_train.training.process_group import ProcessGroup, joined_process_group
from vsr_train.training.projector import ProjectorObjective
from vsr_train.training.settings import TrainingRecipe, TrainingSettings
from vsr_train.training.starting_model import starting_model, with_language_model
from vsr_train.training.trainer import Trainer, restore_checkpoint, save_checkpoint
from vsr_train.training.validation import base_reading, score_takes

_VALIDATION_SHARE = 0.03
_MAX_VALIDATION_CLIPS = 500
_VALIDATIONS = 10
_OPEN_VOCABULARY = 1000
_SHARE_OF_TYPOS = 0.02
_STEPS_BETWEEN_CHECKPOINTS = 100


@dataclass(frozen=True)
class TrainingJob:
    corpus: Corpus
    settings: TrainingSettings
    grammar: str | None = None
    """Without one, that of `init` stays if the labels follow it."""
    cropped: bool = False
    init: Backbone | None = None
    """Start from these weights. `settings.network` must be this backbone's."""
    cache: Path | None = None
    subwords: Tokenizer | None = None
    llm: str | None = None
    """Fit only a projector from the encoder of `init` into this language model."""


@dataclass(frozen=True)
class TrainingReport:
    clips: int
    validation: Score
    left_out: list[LeftOut]


@explaining_out_of_memory("training", "Lower --batch")
def train_backbone(
    job: TrainingJob, out: Path, force: bool = False, on_progress: OnProgress = quietly
) -> TrainingReport | None:
    """Work in progress lies in `<out>.training`. The same call goes on from there after a kill.

    Under torchrun, only the first process reports.
    """
    check_folder_target(out, BACKBONE_FILES, force)
    name = out.resolve().name
    work = out.resolve().with_name(f"{name}.training")
    splits, unpaired = job.corpus.read()
    settings = job.settings.suited_to([clip.words for clip in splits["train"]])
    recipe_note = _recipe_note(job.settings.recipe, settings.recipe)
    job = replace(job, settings=settings)
    if not any(clip.word_times for clip in splits["train"]):  # the auxiliary heads learn from word times
        kept = job.init is not None and job.init.config.network.auxiliary_heads
        settings = replace(settings, network=replace(settings.network, auxiliary_heads=kept))
    torch.manual_seed(settings.seed)
    if job.llm and job.init:
        model = with_language_model(job.init, job.llm)
    else:
        model = starting_model(settings, splits["train"], job.init, job.subwords)
    tokenizer = model.tokenizer
    rules, grammar_note = _grammar(job, splits["train"])
    decoder = model.decoder(None if rules is None else Grammar(rules))
    with joined_process_group() as processes:
        on_progress = on_progress if processes.leads else quietly
        for note in filter(None, [recipe_note, grammar_note]):
            on_progress(Progress(stage="cropping", done=0, total=len(splits["train"]), note=note))
        options = replace(FOR_TRAINING, cropped=job.cropped)
        clips = splits["train"] + _spread(splits["validation"])
        crop = partial(
            cached_footage, spec=job.settings.network.crop, cache=job.cache or work / "crops", options=options
        )
        load = partial(load_takes, model=model, footage_of=crop)
        if processes.size > 1:  # each fills its part of the cache
            load(clips[processes.part], [], on_progress=on_progress)
            processes.wait_for_all()
        takes, left_out = load(clips, unpaired, on_progress=on_progress)
        training, validation = _split(takes, splits["validation"], job.corpus)
        if model.language_model is None:
            objective = objective_for(model.network, tokenizer, training, settings)
        else:
            objective = ProjectorObjective(model, training, fresh=job.llm is not None)
        trainer = Trainer(objective, training, tokenizer, job.settings, processes)
        checkpoint = work / "checkpoint.safetensors"
        score = _fit(
            trainer, checkpoint, _identity(training, job), validation, decoder, processes, on_progress
        )
    if score is None:
        return None
    card = model_card(name, model, training, job.settings, score, job.init)
    save_backbone(out, model, rules, card, force, words=_closed_vocabulary(training, tokenizer, job.init))
    _clear(work, checkpoint)
    return TrainingReport(len(training), score, left_out)


def _fit(
    trainer: Trainer,
    checkpoint: Path,
    run: str,
    validation: Sequence[TrainingClip],
    decoder: Decoder,
    processes: ProcessGroup,
    on_progress: OnProgress,
) -> Score | None:
    total, score, note = trainer.settings.steps, None, None
    if checkpoint.exists():
        restore_checkpoint(trainer, checkpoint, run)
        note = f"resuming at step {trainer.step}"
    on_progress(Progress(stage="training", done=trainer.step, total=total, note=note))
    for loss in trainer.steps():
        note = None
        if processes.leads and (trainer.step % max(total // _VALIDATIONS, 1) == 0 or trainer.step == total):
            score = score_takes(base_reading(trainer.objective.network.eval()), validation, decoder)
            note = f"step {trainer.step}: loss {loss:.1f}, validation WER {score.wer}"
        if (
            processes.leads
            and (note or trainer.step % _STEPS_BETWEEN_CHECKPOINTS == 0)
            and trainer.step < total
        ):
            save_checkpoint(trainer, checkpoint, run)
        on_progress(Progress(stage="training", done=trainer.step, total=total, note=note))
    return score


def _recipe_note(own: TrainingRecipe, chosen: TrainingRecipe) -> str:
    if own.suits is None:
        return f"recipe: {chosen.name}."
    follow = "follow" if chosen == own else "do not follow"
    return f"recipe: {chosen.name}, as the labels {follow} one sentence pattern. --recipe overrides this."


def _grammar(job: TrainingJob, clips: Sequence[LabelledClip]) -> tuple[str | None, str | None]:
    """The new backbone's rules, and what to tell the user of them."""
    if job.grammar is not None or job.init is None or job.init.grammar is None:
        return job.grammar, None
    outside = [clip for clip in clips if not job.init.grammar.accepts(clip.words)]
    if len(outside) <= _SHARE_OF_TYPOS * len(clips):
        return job.init.config.grammar, None
    return None, (
        f"dropped the grammar of {job.init.config.backbone.name}: {len(outside)} of "
        f"{len(clips)} labels do not "
        f"follow it, such as {outside[0].text!r}. The backbone will read free text, unless "
        "you give --grammar."
    )


def _closed_vocabulary(
    takes: Sequence[TrainingClip], tokenizer: Tokenizer, init: Backbone | None
) -> tuple[str, ...] | None:
    """None once the network has met enough words to spell others."""
    earlier = init.config.words if init else ()
    words = {*(earlier or ()), *(tokenizer.folded(word) for take in takes for word in take.words)}
    return None if earlier is None or len(words) >= _OPEN_VOCABULARY else tuple(sorted(words))


def _spread(clips: list[LabelledClip]) -> list[LabelledClip]:
    return clips[:: max(-(-len(clips) // _MAX_VALIDATION_CLIPS), 1)]


def _split(
    takes: list[TrainingClip], named: list[LabelledClip], corpus: Corpus
) -> tuple[list[TrainingClip], list[TrainingClip]]:
    """Where the corpus names no validation clips, they come from speakers who have plenty."""
    names = {clip.name for clip in named}
    rest = [take for take in takes if take.name not in names]
    if len(rest) < 2:
        raise TrainingError(f"{corpus.folder}: training needs two usable clips or more, and has {len(rest)}.")
    if len(rest) < len(takes):
        return rest, [take for take in takes if take.name in names]
    _, speaker_of, counts = np.unique(
        [take.speaker for take in rest], return_inverse=True, return_counts=True
    )
    odds = counts[speaker_of] / counts[speaker_of].sum()
    count = int(np.clip(len(rest) * _VALIDATION_SHARE, 1, _MAX_VALIDATION_CLIPS))
    held = set(np.random.default_rng(0).choice(len(rest), count, replace=False, p=odds).tolist())
    return [take for index, take in enumerate(rest) if index not in held], [rest[i] for i in sorted(held)]


def _identity(takes: Sequence[TrainingClip], job: TrainingJob) -> str:
    clips = [(Path(take.name).name, take.words, take.speaker, take.spans is None) for take in takes]
    start = job.init and job.init.config.backbone.fingerprint
    tokens = job.subwords and job.subwords.tokens
    return hashlib.sha256(repr((clips, job.settings, start, tokens, job.llm)).encode()).hexdigest()


def _clear(work: Path, checkpoint: Path) -> None:
    """Crops are pictures of faces, so they stay only where the user named a cache."""
    checkpoint.unlink(missing_ok=True)
    close_entries()
    shutil.rmtree(work / "crops", ignore_errors=True)
    for draft in work.glob(".*.partial"):
        draft.unlink()
    if work.exists() and not any(work.iterdir()):
        work.rmdir()

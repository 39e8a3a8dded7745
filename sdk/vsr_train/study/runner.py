"""Runs every cell of a study. Each method is tuned as in enrolment, held-out check included."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.errors import EnrolmentError, TrainingError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.formats.manifest import built_in_confidence
from vsr_runtime.limits import MIN_TAKES
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.vision.frames import FrameOptions
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.corpus import Corpus
from vsr_train.data.footage import cached_footage, close_entries
from vsr_train.data.loading import load_takes
from vsr_train.data.training_clip import TrainingClip, seconds_of
from vsr_train.enrolment.evaluator import Evaluator
from vsr_train.enrolment.held_out_check import tune_and_check
from vsr_train.enrolment.tuning import Tuner, TuningSettings, default_tuning
from vsr_train.hardware import explaining_out_of_memory
from vsr_train.study.baselines import ADVERSARIAL, NEEDS_CORPUS, NONE, Baseline, Baselines, canonical_name
from vsr_train.study.results import Result, Results, Run
from vsr_train.study.speakers import Speaker
from vsr_train.training.validation import adapted_reading, base_reading

FOLDS = 3
_BYTES_PER_VALUE = 2
_Takes = tuple[list[TrainingClip], list[TrainingClip]]


@dataclass(frozen=True)
class Study:
    backbone: Backbone
    speakers: Sequence[Speaker]
    methods: Sequence[str]
    minutes: Sequence[float | None] = (None,)
    seeds: Sequence[int] = (0, 1, 2)
    rates: Sequence[float] = (1.0,)
    steps: Sequence[int | None] = (None,)
    """None is what each method declares."""
    cross_validate: bool = False
    """Score on a third of the enrolment clips, which the seed picks, and never open the test clips."""
    reject: bool = True
    """As in `read`. A rejected clip's words count as missed."""
    corpus: Corpus | None = None
    baseline_steps: int = 300
    tuning: TuningSettings | None = None
    """By default, enrolment's for this network."""


def run_study(
    study: Study, out: Path, cache: Path | None = None, on_progress: OnProgress = quietly
) -> list[Result]:
    methods = list(dict.fromkeys(canonical_name(name, study.backbone) for name in (NONE, *study.methods)))
    if study.corpus is None and (needy := [name for name in methods if name in NEEDS_CORPUS]):
        raise TrainingError(f"{needy[0]} learns from the training speakers. Name their folder with --corpus.")
    if len({speaker.name for speaker in study.speakers}) < len(study.speakers):
        raise TrainingError("two speakers' folders have the same name. Rename one.")
    check_file_target(out / "runs" / "probe", force=True)
    # Crops are pictures of faces, so they stay only in a cache that the user names.
    with TemporaryDirectory() as scratch, explaining_out_of_memory("the study"):
        try:
            return _run_cells(study, methods, out, cache or Path(scratch), on_progress)
        finally:
            close_entries()


def _run_cells(
    study: Study, methods: list[str], out: Path, cache: Path, on_progress: OnProgress
) -> list[Result]:
    baselines = Baselines(
        backbone=study.backbone,
        corpus=study.corpus,
        held_out=study.speakers,
        steps=study.baseline_steps,
        folder=out / "baselines",
        cache=cache,
        on_progress=on_progress,
    )
    called = lru_cache(maxsize=4)(baselines.called)
    takes = {speaker.name: _load(speaker, study, cache, on_progress) for speaker in study.speakers}
    runs, store = list(_runs(study, methods, takes, on_progress)), Results(out / "runs")
    results: list[Result] = []
    verifier = Verifier(built_in_confidence(study.backbone.config.backbone), rejects=study.reject)
    for run in runs:
        on_progress(Progress("studying", len(results), len(runs)))
        enroll, test = _clips_for(run, takes[run.speaker], study.cross_validate)
        baseline = called(run.method, run.rate if run.method == ADVERSARIAL else 1.0)
        setup = _setup(study, run, baseline, enroll, test)
        result = store.find(run, setup)
        if result is None:
            result = _measure(run, baseline, enroll, test, _tuning_of(study, run), verifier)
            store.keep(result, setup)
        results.append(result)
    return results


def _load(speaker: Speaker, study: Study, cache: Path, on_progress: OnProgress) -> _Takes:
    crop = partial(
        cached_footage, spec=study.backbone.config.network.crop, cache=cache, options=FrameOptions()
    )
    enroll, _ = load_takes(speaker.enroll, speaker.left_out, study.backbone, crop, on_progress)
    clips = [] if study.cross_validate else speaker.test
    test, _ = load_takes(clips, [], study.backbone, crop, on_progress)
    if len(enroll) < MIN_TAKES or not (test or study.cross_validate):
        raise TrainingError(
            f"{speaker.name}: a study needs {MIN_TAKES} usable clips to enrol on, and one to test."
        )
    return enroll, test


def _runs(
    study: Study, methods: list[str], takes: dict[str, _Takes], on_progress: OnProgress
) -> Iterator[Run]:
    cells = []
    for minutes, (speaker, (enroll, _)) in product(dict.fromkeys(study.minutes), takes.items()):
        available = seconds_of(enroll) / 60 * (1 - study.cross_validate / FOLDS)
        if minutes is None or minutes * 0.95 <= available:
            cells.append((minutes, speaker))
        else:
            note = f"{speaker} has {available:.1f} minutes to enrol on, so {minutes:g} is left out"
            on_progress(Progress(stage="studying", done=0, total=0, note=note))
    if not cells:
        raise TrainingError("no speaker has that many minutes to enrol on. Ask for fewer with --minutes.")
    for method in methods:
        rates = [1.0] if method == NONE else dict.fromkeys(study.rates)
        counts = [None] if method in (NONE, ADVERSARIAL) else dict.fromkeys(study.steps)
        for rate, steps, (minutes, speaker), seed in product(
            rates, counts, cells, dict.fromkeys(study.seeds)
        ):
            yield Run(method=method, rate=rate, minutes=minutes, speaker=speaker, seed=seed, steps=steps)


def _clips_for(run: Run, takes: _Takes, cross_validate: bool) -> _Takes:
    enroll, test = takes
    if cross_validate:
        test = enroll[run.seed % FOLDS :: FOLDS]
        enroll = [take for index, take in enumerate(enroll) if index % FOLDS != run.seed % FOLDS]
    if run.minutes is None:
        return enroll, test
    order = np.random.default_rng(run.seed).permutation(len(enroll))
    so_far = np.cumsum([seconds_of([enroll[index]]) for index in order])
    count = int(np.abs(so_far - run.minutes * 60).argmin()) + 1
    return [enroll[index] for index in sorted(order[:count])], test


def _setup(
    study: Study, run: Run, baseline: Baseline, enroll: list[TrainingClip], test: list[TrainingClip]
) -> object:
    clips = [[(take.words, zlib.crc32(take.crops.tobytes())) for take in part] for part in (enroll, test)]
    adaptation, declared = baseline.adaptation, []
    if adaptation is not None:
        names = adaptation.initial(study.backbone.network, torch.Generator())
        declared = sorted((adaptation.learning_rate(name), adaptation.steps(name)) for name in names)
    tuning = _tuning_of(study, run)
    return version("vsr-sdk"), study.backbone.config, tuning, study.reject, clips, declared, baseline.origin


def _tuning_of(study: Study, run: Run) -> TuningSettings:
    usual = study.tuning or default_tuning(study.backbone.network)
    return replace(usual, steps=run.steps or usual.steps, rate_scale=usual.rate_scale * run.rate)


def _measure(
    run: Run,
    baseline: Baseline,
    enroll: list[TrainingClip],
    test: list[TrainingClip],
    settings: TuningSettings,
    verifier: Verifier,
) -> Result:
    backbone, adaptation = baseline.backbone, baseline.adaptation
    read, size, values = base_reading(backbone.network), 0, None
    if adaptation is not None:
        tuner = Tuner(backbone, adaptation, settings, run.seed)
        size = _BYTES_PER_VALUE * sum(value.numel() for value in tuner.values().values())
        if len(enroll) >= MIN_TAKES:
            with suppress(EnrolmentError):  # a rate so high that it diverges
                values, _ = tune_and_check(tuner, enroll, verifier, [read], lambda step: None)
        if values is not None:
            read = adapted_reading(backbone.network, adaptation, values)
    metrics = Evaluator(backbone, verifier).metrics(read, test)
    wer, refused = metrics.score.wer, adaptation is not None and values is None
    return Result(
        run=run,
        errors=wer.errors,
        words=wer.total,
        normalised_nll=metrics.normalised_nll,
        seconds_of_video=seconds_of(enroll),
        bytes_per_user=size,
        refused=refused,
    )

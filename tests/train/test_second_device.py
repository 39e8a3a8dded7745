"""Users enrol and train on a GPU. Each route runs here on a simulated one, for a step or two."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import product

import pytest
import torch

from helpers import ENROLL, GRID_GRAMMAR, TEST, labelled_folder, rows_of, without_the_held_out_check
from second_device import DEVICE, WrongDevice, second_device
from small_models import language_model_folder
from small_networks import SMALL, random_backbone
from training_fixtures import enrol
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.progress import quietly
from vsr_runtime.text.labels import read_labels
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.backbones.backbone import load_backbone
from vsr_train.data import footage
from vsr_train.data.batches import AugmentationConfig, Batch
from vsr_train.data.corpus import Corpus
from vsr_train.data.loading import load_takes
from vsr_train.enrolment.held_out_check import check_on_held_out
from vsr_train.enrolment.tuning import Tuner, TuningSettings
from vsr_train.methods.recipe import EVERY_VISION_METHOD, Recipe
from vsr_train.recipes.presets import preset_of
from vsr_train.study.baselines import BASELINES
from vsr_train.study.runner import Study, run_study
from vsr_train.study.speakers import speaker_in
from vsr_train.training.run import TrainingJob, train_backbone
from vsr_train.training.validation import base_reading

ROWS = rows_of(ENROLL)[:5]
BRIEF = TuningSettings(2, augmentation=AugmentationConfig(2), language_steps=2)


@pytest.fixture
def clips(tmp_path):
    return labelled_folder(tmp_path / "ann/enroll", ROWS)


@pytest.fixture
def backbone(tmp_path):
    return random_backbone(tmp_path / "small", SMALL["tiny"], Tokenizer(), GRID_GRAMMAR)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([torch.ones(3), there[:2]]),
        lambda there: torch.nn.Linear(3, 1)(there.exp()),
        lambda there: there * there.cpu(),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.view(1, 3).numpy(),
    ],
)
def test_the_second_device_refuses_what_cuda_does(mistake):
    with second_device(), pytest.raises(WrongDevice):
        mistake(torch.ones(3, device=DEVICE))


def test_the_second_device_allows_what_cuda_does():
    with second_device():
        there = torch.nn.Linear(3, 3).to(DEVICE)(torch.ones(3).to(DEVICE)).detach()
        result = there[torch.tensor([0, 1])] * torch.tensor(2.0)
        assert result.device == DEVICE and result.cpu().numpy().shape == (2,)


def test_the_second_device_catches_a_batch_that_tuning_leaves_behind(backbone, enroll_takes, monkeypatch):
    monkeypatch.setattr(Batch, "to", lambda batch, _: batch)
    with second_device(), pytest.raises(WrongDevice):
        Tuner(backbone, Recipe.parse("add"), BRIEF, 0).tune(enroll_takes[:1], 1.0, lambda _: None)


@without_the_held_out_check()
def test_sentences_with_phrases_are_enrolled_and_resumed(backbone, clips, tmp_path):
    for ((name, _), text), copy in product(
        zip(rows_of(ENROLL)[5:], ["Lights on", "Stop"], strict=False), "ab"
    ):
        shutil.copy(ENROLL / name, clips / f"{copy}{name}")
        (clips / f"{copy}{name}.txt").write_text(text)
    with second_device():
        first = enrol(clips, tmp_path / "first.npz", BRIEF, backbone=backbone.folder)
        second = enrol(clips, tmp_path / "second.npz", BRIEF, backbone=backbone.folder, resume=first.path)
    for report in (first, second):
        assert load_prompt(report.path).tensors and set(report.phrases) == {"Lights on", "Stop"}


@pytest.mark.parametrize("family", ["tiny", "lrw", "conformer"])
def test_each_family_is_trained_and_then_tuned_by_every_method_and_checked(family, tmp_path):
    rows = [(name, text.split()[0] if family == "lrw" else "bin blue") for name, text in ROWS]
    clips, preset = labelled_folder(tmp_path / "clips", rows), preset_of(SMALL[family])
    for name, text in rows:
        lines = [f"{15_000 + 9000 * i} {24_000 + 9000 * i} {word}" for i, word in enumerate(text.split())]
        (clips / name).with_suffix(".align").write_text("\n".join(lines))
    (clips / "metadata.csv").unlink()
    settings = replace(preset, steps=2, augmentation=replace(preset.augmentation, size=2))
    with second_device():
        train_backbone(TrainingJob(Corpus(clips), settings), tmp_path / "net")
    backbone = load_backbone(tmp_path / "net")
    crop = partial(footage.read_footage, spec=backbone.config.network.crop, options=footage.FOR_TRAINING)
    takes, _ = load_takes(*read_labels(clips), backbone, lambda clip: crop(clip.path), quietly)
    with second_device():
        tuner = Tuner(backbone, Recipe.parse(EVERY_VISION_METHOD), BRIEF, 0)
        check = check_on_held_out(
            tuner, takes, Verifier({}), [base_reading(backbone.network)], lambda _: None
        )
    assert (check.after.losses != check.before.losses).all()


@without_the_held_out_check()
def test_a_language_model_is_fitted_and_enrolled(backbone, clips, tmp_path):
    preset = replace(preset_of(SMALL["tiny"], projector=True), steps=1, augmentation=AugmentationConfig(2))
    job = TrainingJob(Corpus(clips), preset, init=backbone, llm=str(language_model_folder(tmp_path / "llm")))
    with second_device():
        train_backbone(job, tmp_path / "net")
    with second_device():
        method = "pad+llm-prompt+llm-lora"
        assert enrol(clips, tmp_path / "ann.npz", BRIEF, backbone=tmp_path / "net", method=method).clips


@without_the_held_out_check()
def test_the_study_runs_each_kind_of_baseline(backbone, clips, tmp_path):
    labelled_folder(tmp_path / "ann/test", rows_of(TEST)[:1], TEST)
    others = [(*row, speaker) for row, speaker in zip(rows_of(ENROLL)[5:], "ab", strict=False)]
    study = Study(
        backbone,
        [speaker_in(tmp_path / "ann", with_test=True)],
        [name for name in BASELINES if name not in ("finetune-front", "finetune-head", "finetune-encoder")],
        seeds=[0],
        corpus=Corpus(labelled_folder(tmp_path / "corpus", others)),
        baseline_steps=1,
        tuning=BRIEF,
    )
    with second_device():
        assert len(run_study(study, tmp_path / "out")) == len(study.methods)

from dataclasses import replace

import cv2
import pytest
import torch

from helpers import ENROLL, GRID_GRAMMAR, TEST, cli, labelled_folder, rows_of, without_the_held_out_check
from small_networks import SMALL, random_backbone
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_sdk import TrainingError
from vsr_train.data.batches import AugmentationConfig
from vsr_train.data.corpus import Corpus
from vsr_train.enrolment.tuning import TuningSettings
from vsr_train.study import runner
from vsr_train.study.adversarial import reverse_gradient
from vsr_train.study.baselines import BASELINES
from vsr_train.study.fine_tuning import FineTuning
from vsr_train.study.results import Result, Run
from vsr_train.study.runner import Study, run_study
from vsr_train.study.speakers import speaker_in
from vsr_train.study.summary import by_method
from vsr_train.study.tables import tables


@pytest.fixture
def study(tmp_path):
    labelled_folder(tmp_path / "ann/enroll", rows_of(ENROLL)[:9])
    labelled_folder(tmp_path / "ann/test", rows_of(TEST)[:2], TEST)
    backbone = random_backbone(tmp_path / "net", SMALL["tiny"], Tokenizer(), GRID_GRAMMAR)
    speakers = [speaker_in(tmp_path / "ann", with_test=True)]
    return Study(
        backbone,
        speakers,
        ["lora"],
        seeds=[0],
        tuning=TuningSettings(steps=4, augmentation=AugmentationConfig(2)),
    )


def test_a_killed_study_goes_on_where_it_stopped(study, tmp_path, monkeypatch):
    def kill(progress):
        if (progress.stage, progress.done) == ("studying", 6):
            raise KeyboardInterrupt

    study, measured, measure = replace(study, minutes=[0.25, 0.4, 5], seeds=[0, 1]), [], runner._measure
    monkeypatch.setattr(runner, "_measure", lambda run, *rest: (measured.append(run), measure(run, *rest))[1])
    with pytest.raises(KeyboardInterrupt):
        run_study(study, tmp_path / "out", on_progress=kill)
    results = run_study(study, tmp_path / "out")
    assert [result.run for result in results] == measured and len(set(measured)) == 8
    assert {result.seconds_of_video for result in results} == {15, 24}
    run_study(replace(study, tuning=replace(study.tuning, steps=3), minutes=[0.25]), tmp_path / "out")
    assert len(measured) == 12


@without_the_held_out_check()
def test_every_baseline_runs_and_leaves_the_backbone_as_it_was(study, tmp_path):
    rows = [(*row, "ab"[index % 2]) for index, row in enumerate(rows_of(ENROLL)[9:13])]
    with pytest.raises(TrainingError, match="--corpus"):
        run_study(replace(study, methods=BASELINES), tmp_path / "out")
    corpus = Corpus(labelled_folder(tmp_path / "corpus", rows))
    before = {name: value.clone() for name, value in study.backbone.network.state_dict().items()}
    results = run_study(replace(study, methods=BASELINES, corpus=corpus, baseline_steps=3), tmp_path / "out")
    sizes = {result.run.method: result.bytes_per_user for result in results}
    assert sizes["finetune-all"] == 2 * sum(weight.numel() for weight in study.backbone.network.parameters())
    assert sizes["finetune-front"] + sizes["finetune-back"] == sizes["finetune-encoder"]
    assert (sizes["speaker-code"], sizes["adversarial"]) == (2 * (8 + 4 + 2), 0)
    assert len({result.normalised_nll for result in results}) == len(BASELINES)
    assert all(
        torch.equal(value, before[name]) for name, value in study.backbone.network.state_dict().items()
    )


def test_fine_tuning_the_head_touches_only_the_head(study):
    assert list(FineTuning("head").initial(study.backbone.network, torch.Generator())) == [
        "head.weight",
        "head.bias",
    ]


def test_the_adversary_turns_the_gradient_round():
    features = torch.tensor([2.0], requires_grad=True)
    turned = reverse_gradient(features, 0.5)
    turned.backward()
    assert (turned.item(), features.grad.item()) == (2.0, -0.5)


def test_cross_validation_never_opens_the_test_clips_and_writes_tables_and_plots(study, tmp_path):
    (tmp_path / "ann/test/metadata.csv").write_text("not a table")
    result = cli(
        "study",
        "--speaker",
        tmp_path / "ann",
        "--backbone",
        study.backbone.folder,
        "--method",
        "none",
        "--cross-validate",
        "--out",
        tmp_path / "out",
    )
    assert "folds of the enrolment clips" in result.stdout
    assert "| none | 0.0 |" in (tmp_path / "out/tables.md").read_text()
    assert all(cv2.imread(str(tmp_path / "out" / name)).std() > 5 for name in ("minutes.png", "bytes.png"))


def test_a_table_gives_the_mean_and_range_over_seeds_and_keeps_names_as_text():
    results = [
        Result(Run("lora", 1, None, "a|<b>", seed), errors, 50, 0.5, 90, 120_000, refused=seed == 2)
        for seed, errors in enumerate([5, 10, 15])
    ]
    text = tables(by_method(results), "clips")
    assert r"| Method | KB per user | a\|\<b\>, 1.5 min |" in text
    assert "| lora | 120.0 | 20.0 (10.0 to 30.0)† |" in text

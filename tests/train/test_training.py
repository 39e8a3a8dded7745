import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import islice, product
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from ctc_reference import ctc_log_probs
from helpers import (
    ENROLL,
    GRID_GRAMMAR,
    cli,
    labelled_folder,
    rows_of,
    without_the_held_out_check,
    write_video,
)
from small_networks import SMALL, random_backbone, random_network
from training_fixtures import enrol
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_sdk import BackboneError, LipClip, Recognizer, TrainingError, extract_lips
from vsr_train.backbones.backbone import load_backbone, save_backbone
from vsr_train.data import footage
from vsr_train.data.batches import AugmentationConfig, Batches
from vsr_train.data.corpus import Corpus
from vsr_train.data.splicing import Splicer, join, with_silence
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import TuningSettings
from vsr_train.recipes.grid import places
from vsr_train.recipes.presets import RECIPES, preset_of
from vsr_train.training import run
from vsr_train.training.objective import objective_for
from vsr_train.training.optimiser import Optimiser
from vsr_train.training.process_group import ProcessGroup
from vsr_train.training.run import TrainingJob, train_backbone
from vsr_train.training.settings import TrainingSettings
from vsr_train.training.trainer import Trainer, restore_checkpoint, save_checkpoint

ROWS = rows_of(ENROLL)[:6]


def job_for(folder, family="tiny", steps=10, **changes):
    preset = preset_of(SMALL[family])
    return TrainingJob(
        Corpus(folder),
        replace(preset, steps=steps, augmentation=replace(preset.augmentation, size=4), **changes),
    )


def weights(folder):
    return torch.cat([one.flatten().float() for one in load_backbone(folder).network.state_dict().values()])


@pytest.fixture
def clips(tmp_path):
    """Each word's time is an even share of the speech: rough, but enough to splice by."""
    folder = labelled_folder(tmp_path / "clips", ROWS)
    for name, text in ROWS:
        lines = [f"{15_000 + 7000 * i} {22_000 + 7000 * i} {word}" for i, word in enumerate(text.split())]
        (folder / name).with_suffix(".align").write_text("\n".join(lines))
    (folder / "metadata.csv").unlink()
    return folder


def test_training_lowers_the_loss_and_leaves_no_crops_behind(tmp_path, clips):
    notes = []
    train_backbone(job_for(clips, steps=40), tmp_path / "net", on_progress=lambda p: notes.append(p.note))
    losses = [float(note.split("loss ")[1].split(",")[0]) for note in notes if note and "loss" in note]
    assert len(losses) == 10 and losses[-1] < 0.95 * losses[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clips", "net"]


def test_a_killed_run_resumes_to_the_same_weights_without_cropping_again(tmp_path, clips, monkeypatch):
    def kill(progress):
        if (progress.stage, progress.done) == ("training", 6):
            raise KeyboardInterrupt

    train_backbone(job_for(clips), tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train_backbone(job_for(clips), tmp_path / "resumed", on_progress=kill)
    monkeypatch.delattr(footage, "read_footage")
    with pytest.raises(TrainingError, match="other clips or settings"):
        train_backbone(job_for(clips, seed=1), tmp_path / "resumed")
    notes = []
    train_backbone(job_for(clips), tmp_path / "resumed", on_progress=lambda p: notes.append(p.note))
    assert "resuming at step 6" in notes
    assert torch.equal(weights(tmp_path / "resumed"), weights(tmp_path / "unbroken"))


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two processes need two GPUs, or none")
def test_two_processes_under_torchrun_learn_what_one_does(tmp_path, clips):
    start = random_backbone(tmp_path / "start", SMALL["tiny"], Tokenizer())
    command = ["train", "--video", clips, "--init", start.folder, "--steps", 5, "--batch", 5]
    command = [*map(str, command), "--cache", str(tmp_path / "crops")]
    cli(*command, "--out", tmp_path / "one")
    cli(*command, "--seed", 1, "--out", tmp_path / "other")
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = subprocess.run(
        [sys.executable, "-m", *torchrun, "-m", "vsr_sdk", *command, "--out", tmp_path / "two"],
        capture_output=True,
        text=True,
        env=os.environ | loopback,
        timeout=300,
    )
    assert result.returncode == 0 and result.stdout.count("Wrote") == 1, result.stderr
    one, two, other = (
        torch.cat(
            [weight.flatten() for weight in load_backbone(tmp_path / name).network.buffers() if weight.ndim]
            + [weight.flatten() for weight in load_backbone(tmp_path / name).network.parameters()]
        )
        for name in ("one", "two", "other")
    )
    assert (two - one).norm() < 0.2 * (other - one).norm()


def test_init_keeps_the_weights_and_the_rows_of_shared_words(tmp_path, clips):
    start = random_backbone(tmp_path / "start", SMALL["grid"], Tokenizer.of_words(["aardvark", "lay"], True))
    cli(
        "train",
        "--video",
        clips,
        "--init",
        start.folder,
        "--steps",
        1,
        "--batch",
        2,
        "--learning-rate",
        1e-6,
        "--out",
        tmp_path / "next",
    )
    trained = load_backbone(tmp_path / "next")
    assert torch.allclose(
        trained.network.front_end.projection.weight, start.network.front_end.projection.weight, atol=1e-3
    )
    rows = [one.network.head.weight[one.tokenizer.encode(["lay"])] for one in (start, trained)]
    assert torch.allclose(*rows, atol=1e-3) and str(start.config.backbone) in trained.card


@pytest.mark.parametrize("family", ["grid", "lrw"])
@without_the_held_out_check()
def test_the_papers_networks_train_enrol_export_and_read(tmp_path, family):
    rows = ROWS if family == "grid" else [(name, text.split()[0]) for name, text in ROWS]
    train_backbone(job_for(labelled_folder(tmp_path / "clips", rows), family, steps=4), tmp_path / "net")
    cli("export", "--backbone", tmp_path / "net", "--out", tmp_path / "engine")
    # A network this raw gains only from being shown the same two clips again and again.
    learned = set(load_backbone(tmp_path / "net").config.words)
    firsts = {text.split()[0]: (name, text) for name, text in rows if learned >= set(text.split())}
    own, pair = tmp_path / "own", dict(list(firsts.values())[:2])
    own.mkdir()
    for (name, text), copy in product(pair.items(), "abc"):
        shutil.copy(ENROLL / name, own / f"{copy}{name}")
        (own / f"{copy}{name}.txt").write_text(text)
    settings = TuningSettings(steps=30, augmentation=AugmentationConfig(2))
    report = enrol(
        own,
        tmp_path / "me.npz",
        settings,
        engine=tmp_path / "engine",
        method="add+pad+cat+lora+adapter",
        own_commands=False,
    )
    base = Recognizer(tmp_path / "engine", phrases=pair.values(), reject=False)
    personal, tuned = (
        base.with_prompt(report.path),
        find_target(engine=tmp_path / "engine", resume=report.path),
    )
    network, texts = tuned.backbone.network, list(pair.values())
    tokens = [tuned.backbone.tokenizer.encode(text.split()) for text in texts]

    def scores(reader, lips):
        log_probs = reader.log_probs(lips)
        assert log_probs.shape == (len(lips) if family == "grid" else 1, len(reader.tokens))
        return ctc_log_probs(log_probs, tokens) if family == "grid" else log_probs[0, np.ravel(tokens)]

    gain = 0
    for said, name in enumerate(pair):
        lips = extract_lips(ENROLL / name, base.crop_spec)
        assert lips.crops.shape[1:] == SMALL[family].crop.shape
        assert base.read(lips).text == texts[scores(base, LipClip(speech_of(lips).crops, lips.spec)).argmax()]
        views = network.view_of(torch.from_numpy(lips.crops)[None])
        in_torch = tuned.recipe.run(network, tuned.earlier_values, views, torch.tensor([75])).log_probs[0]
        assert personal.log_probs(lips) == pytest.approx(in_torch.numpy(), abs=2e-3)
        gain += scores(personal, lips)[said] - scores(base, lips)[said]
    assert gain > 0.01


def test_a_step_that_overflows_in_float16_is_passed_over():
    objective = objective_for(
        random_network(SMALL["tiny"]).requires_grad_(), Tokenizer(), [], TrainingSettings()
    )
    before = [weight.clone() for weight in objective.parameters()]
    optimiser, scaler = Optimiser(objective, TrainingSettings()), torch.GradScaler("cpu")
    scaler.scale(sum(weight.sum() for weight in objective.parameters()) * torch.inf).backward()
    scaler.step(optimiser)
    assert all(map(torch.equal, before, objective.parameters()))


def test_batches_can_be_sent_to_loader_processes(enroll_takes):
    batches = Batches(timed(enroll_takes[:3]), SMALL["tiny"], Tokenizer(), AugmentationConfig(2), 0, places)
    assert torch.equal(pickle.loads(pickle.dumps(batches))[5].views, batches[5].views)


def test_changed_weights_are_refused(tmp_path):
    folder = random_backbone(tmp_path / "net", SMALL["tiny"], Tokenizer(), GRID_GRAMMAR).folder
    data = (folder / "weights.safetensors").read_bytes()
    (folder / "weights.safetensors").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(BackboneError, match="fingerprint"):
        load_backbone(folder)


def timed(takes):
    return [replace(take, spans=15 + 7.0 * (np.arange(6)[:, None] + [0, 1])) for take in takes]


def test_splicing_makes_word_pairs_that_nobody_said_from_each_words_own_frames(enroll_takes):
    takes, rng = timed(enroll_takes[:2]), np.random.default_rng(0)
    sentences = [Splicer(takes, places).sentence(takes[0], rng) for _ in range(40)]
    spliced = [join(with_silence(words, words[0], words[-1])) for words in sentences]
    assert len({take.words[4:] for take in spliced}) == 4
    for take in spliced:
        source = next(one for one in takes if one.words[4] == take.words[4])
        assert np.array_equal(take.crops[46], source.crops[46])


def test_without_augmentation_training_sees_what_the_engine_sees(enroll_takes):
    network = load_backbone().network
    still = AugmentationConfig(1, spliced=0, silent=0, timing=0, shape=0, appearance=0)
    drawn = Batches(enroll_takes[:1], network.config, Tokenizer(), still, 0)[0].views
    seen = network.view_of(torch.from_numpy(enroll_takes[0].crops)[None])
    assert (drawn / drawn.mean() - seen / seen.mean()).abs().mean() < 0.01


def test_the_result_is_the_mean_of_the_late_weights_and_a_checkpoint_keeps_it(tmp_path, enroll_takes):
    def trainer():
        torch.manual_seed(0)
        settings = TrainingSettings(
            4, augmentation=AugmentationConfig(2), network=SMALL["tiny"], averaged=0.5
        )
        objective = objective_for(random_network(SMALL["tiny"]).requires_grad_(), Tokenizer(), [], settings)
        return Trainer(objective, enroll_takes[:3], Tokenizer(), settings, ProcessGroup())

    plain, first, resumed = trainer(), trainer(), trainer()
    plain.settings = replace(plain.settings, averaged=0)
    late = [plain.objective.network.head.weight.detach().clone() for _ in plain.steps()][1:]
    list(islice(first.steps(), 3))
    save_checkpoint(first, tmp_path / "checkpoint", "run")
    restore_checkpoint(resumed, tmp_path / "checkpoint", "run")
    list(resumed.steps())
    assert torch.allclose(resumed.objective.network.head.weight, torch.stack(late).mean(0), atol=1e-5)


def test_a_fine_tune_drops_a_grammar_that_its_labels_do_not_follow_and_says_so(tmp_path):
    start = random_backbone(tmp_path / "start", SMALL["tiny"], Tokenizer())
    save_backbone(start.folder, start, GRID_GRAMMAR, "", force=True)
    for name, rows, kept in (
        ("same", ROWS[:3], True),
        ("other", [(file, "hello there") for file, _ in ROWS[:3]], False),
    ):
        clips = labelled_folder(tmp_path / f"{name}-clips", rows)
        result = cli(
            "train",
            "--init",
            start.folder,
            "--video",
            clips,
            "--steps",
            1,
            "--batch",
            2,
            "--out",
            tmp_path / name,
        )
        assert (
            (load_backbone(tmp_path / name).grammar is not None)
            == kept
            == ("dropped the grammar" not in result.stderr)
        )


@pytest.mark.parametrize(
    ("texts", "recipe"),
    [
        ([text for _, text in rows_of(ENROLL)], "grid"),
        ([text for _, text in rows_of(ENROLL)] + ["bin blue f two now"], "grid"),
        (["how are you", "you are late", "are you well"], "general"),
        (["hello there", "see you next week", "call me"], "general"),
        (["yes", "no"], "general"),
    ],
)
def test_only_a_corpus_of_one_sentence_pattern_gets_grids_recipe_unasked(texts, recipe):
    preset, sentences = preset_of(SMALL["tiny"]), [tuple(text.split()) for text in texts]
    assert preset.suited_to(sentences).recipe.name == recipe
    assert replace(preset, recipe=RECIPES["grid"]).suited_to(sentences).recipe.name == "grid"


def test_everyday_subtitles_train_on_their_own_spans_with_the_general_recipe(tmp_path, monkeypatch):
    (clips := tmp_path / "clips").mkdir()
    shutil.copy(ENROLL / ROWS[0][0], clips / "talk.mp4")
    cues = [
        "00:00.400 --> 00:01.000\nHi.",
        "00:01.000 --> 00:01.500\n\u0414\u0430.",
        "00:01.500 --> 00:02.000\nA caf\u00e9.",
    ]
    (clips / "talk.vtt").write_text("\n\n".join(["WEBVTT", *cues]), "utf-8")
    monkeypatch.setattr(run, "Trainer", trainer := Mock(wraps=Trainer))
    notes = []
    train_backbone(job_for(clips, steps=1), tmp_path / "net", on_progress=lambda p: notes.append(p.note))
    _, trained, _, settings, _ = trainer.call_args.args
    assert settings.recipe.name == "general" and notes[0].startswith("recipe: general, as the labels do not")
    assert len(trained) == 2 and all(12 <= clip.frames <= 26 for clip in trained)
    assert not any("left out" in note for note in notes if note)


def test_cropped_video_trains_and_enrols_with_the_option_and_is_named_without_it(tmp_path, enroll_takes):
    (clips := tmp_path / "clips").mkdir()
    for take in enroll_takes[:4]:
        write_video(clips / take.name, take.crops[..., None].repeat(3, axis=3)).with_suffix(
            ".txt"
        ).write_text(take.name[:2])
    start = random_backbone(tmp_path / "start", SMALL["tiny"], Tokenizer()).folder
    command = (
        "train",
        "--init",
        start,
        "--video",
        clips,
        "--steps",
        1,
        "--batch",
        2,
        "--out",
        tmp_path / "net",
    )
    assert "--cropped" in cli(*command, status=1).stderr and "3 clips" in cli(*command, "--cropped").stdout
    command = ("enroll", "--video", clips, "--out", tmp_path / "me.npz")
    assert "--cropped" in cli(*command, status=1).stderr and "4 phrases" in cli(*command, "--cropped").stdout
    assert "WER 0.0%" in cli("eval", "--video", clips, "--prompt", tmp_path / "me.npz", "--cropped").stdout

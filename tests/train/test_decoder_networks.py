"""From what the user brings to a reader without PyTorch, for the attention decoder and the language model."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import CLIP, ENROLL, cli, labelled_folder, rows_of, without_the_held_out_check
from small_models import language_model_folder, small_checkpoint, subword_folder
from small_networks import SMALL, random_backbone
from training_fixtures import enrol
from vsr_runtime.formats.prompt_file import fill_slots, load_prompt
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.inference.engine import Engine
from vsr_runtime.inference.kv_cache import KvCache
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_sdk import BackboneError, EngineError, LipClip, Recognizer, TrainingError
from vsr_train.backbones.backbone import load_backbone
from vsr_train.data.batches import AugmentationConfig, Batches
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import Tuner, TuningSettings
from vsr_train.methods.recipe import METHODS, Recipe
from vsr_train.networks.lip_reader import own_weights
from vsr_train.training.objective import ReadingObjective
from vsr_train.training.projector import ProjectorObjective
from vsr_train.training.settings import TrainingSettings
from vsr_train.training.starting_model import with_language_model

QUICK = TuningSettings(3, augmentation=AugmentationConfig(2), language_steps=3)
PHRASES = ["Quick dog!", "Lay the fox over"]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return labelled_folder(tmp_path_factory.mktemp("decoders") / "clips", rows_of(ENROLL)[:5])


@pytest.fixture(scope="module", params=["attention", "llm"])
def made(request, tmp_path_factory, clips):
    """A folder with a backbone, its engine and a prompt."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "attention":
        torch.save(small_checkpoint(), folder / "model.pth")
        source = ["import", folder / "model.pth", "--tokenizer", subword_folder(folder / "brought")]
    else:
        encoder = random_backbone(folder / "encoder", SMALL["tiny"], Tokenizer()).folder
        llm = language_model_folder(folder / "brought")
        source = ["train", "--llm", llm, "--init", encoder, "--video", clips, "--steps", 2, "--batch", 2]
    cli(*source, "--out", folder / "backbone")
    shutil.rmtree(folder / "brought")
    cli("export", "--backbone", folder / "backbone", "--method", "all", "--out", folder / "engine")
    with without_the_held_out_check():
        enrol(clips, folder / "alice.npz", QUICK, engine=folder / "engine")
    return folder


def test_phrases_are_read_and_timed_without_pytorch(made):
    script = f"""
import sys
sys.modules.update(torch=None, transformers=None)
from vsr_sdk import Recognizer
for search in ("auto", "ctc"):
    reader = Recognizer("engine", "alice.npz", phrases={PHRASES}, search=search, reject=False)
    result = reader.read({str(CLIP)!r})
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times) and 0 <= times[0] < times[-1] <= 3
    assert len(result.words) == len(result.text.split())
    print(result.text)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=made)
    assert [line in PHRASES for line in run.stdout.splitlines()] == [True, True], run.stderr


def test_the_engine_reads_free_text_as_pytorch_does(made, lips):
    target, clip = (
        find_target(made / "backbone", resume=made / "alice.npz"),
        LipClip(speech_of(LipClip(lips.crops[20:40])).crops),
    )
    network = target.backbone.network
    views = network.view_of(torch.from_numpy(clip.crops)[None])
    result = target.recipe.run(network, target.earlier_values, views, torch.tensor([len(clip)]))
    encoding = Encoding(result.log_probs[0].numpy(), result.decoder_context.text_model())
    expected = target.backbone.decoder(None, target.earlier.header.habits).decode(encoding)
    assert Recognizer(made / "engine", made / "alice.npz").read(clip).text == expected.text


def test_every_method_learns_and_then_agrees_between_pytorch_and_the_engine(made, enroll_takes, lips):
    backbone, engine, crops = load_backbone(made / "backbone"), Engine(made / "engine"), lips.crops[20:32]
    network = backbone.network

    def first_token(values):
        return KvCache(
            engine.graphs.encode(crops, fill_slots(engine.manifest.slots, values)).text_model
        ).log_probs

    for name in METHODS:
        if name.startswith("llm") and backbone.language_model is None:
            with pytest.raises(TrainingError, match="this backbone has none"):
                find_target(made / "backbone", method=name)
            continue
        recipe = Recipe.parse(name)
        tuner = Tuner(
            backbone,
            recipe,
            replace(QUICK, steps=1, language_steps=1, rate_scale=100, augmentation=AugmentationConfig(1)),
            0,
        )
        start = tuner.values()
        tuner.tune(enroll_takes[:2], 1.0, lambda _: None)
        values = tuner.values()
        decoder_context = recipe.run(
            network, values, network.view_of(torch.from_numpy(crops)[None]), torch.tensor([12])
        ).decoder_context
        actual, earlier = (first_token({key: v.numpy() for key, v in one.items()}) for one in (values, start))
        assert actual == pytest.approx(
            decoder_context.logits(decoder_context.targets([[]]))[0].log_softmax(1).numpy(), abs=2e-3
        )
        assert np.abs(actual - earlier).max() > 1e-4, name


def test_a_changed_decoder_or_tokenizer_is_noticed(made, tmp_path):
    for kind, opener, error in (
        ("engine", Recognizer, EngineError),
        ("backbone", load_backbone, BackboneError),
    ):
        copy = shutil.copytree(made / kind, tmp_path / kind)
        tokenizer = next(copy.rglob("tokenizer.*"))
        tokenizer.write_bytes(tokenizer.read_bytes() + b"\n")
        with pytest.raises(error, match="damaged"):
            opener(copy)


@pytest.mark.parametrize("made", ["llm"], indirect=True)
def test_the_language_level_is_tuned_after_the_vision_level_and_stored_with_it(made, enroll_takes):
    target = find_target(made / "backbone")
    tuner = Tuner(target.backbone, target.recipe, QUICK, 0)
    history, moved = [tuner.values()], []

    def note(step):
        history.append(tuner.values())
        moved.append(
            {name.split(".")[0] for name, one in history[-1].items() if not one.equal(history[-2][name])}
        )

    tuner.tune(enroll_takes[:3], 1.0, note)
    assert moved == [{"pad", "lora-conv", "lora-att"}] * 3 + [{"llm-prompt"}] * 3
    assert load_prompt(made / "alice.npz").tensors["llm-prompt.tokens"].shape == (10, 16)
    assert "llm-prompt.tokens" in Engine(made / "engine").graphs.input_shapes


@pytest.mark.parametrize("made", ["llm"], indirect=True)
def test_fitting_the_projector_leaves_the_encoder_as_it_was(made):
    after, before = (own_weights(load_backbone(made / name).network) for name in ("backbone", "encoder"))
    assert after.keys() - before.keys() == {"decoder.projector.weight", "decoder.projector.bias"}
    assert all(after[name].equal(weight) for name, weight in before.items())


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_language_model_scores_a_padded_batch_as_it_scores_step_by_step(family, tmp_path, enroll_takes):
    model = with_language_model(load_backbone(), str(language_model_folder(tmp_path, family)))
    ProjectorObjective(model, enroll_takes[:2], fresh=True)
    network, recipe = model.network.requires_grad_(False), Recipe.parse("llm-prompt:3+llm-lora:2")
    values = {slot.name: 0.2 * torch.randn(slot.shape) for slot in recipe.slots(network)}
    views, text = (
        network.view_of(torch.from_numpy(enroll_takes[0].crops)[None]),
        model.text_tokenizer.encode(["bin", "fox"]),
    )
    both = recipe.run(network, values, views.repeat(2, 1, 1, 1, 1), torch.tensor([30, 75])).decoder_context
    cache, total = (
        KvCache(recipe.run(network, values, views[:, :30], torch.tensor([30])).decoder_context.text_model()),
        0,
    )
    for token in [*text, network.decoder.spec.end]:
        total -= cache.log_probs[0, token]
        cache.extend([0], [token])
    assert float(both.losses([text, text * 3])[0]) == pytest.approx(total, abs=1e-3)


def test_a_folder_without_a_language_model_is_refused(tmp_path):
    with pytest.raises(BackboneError, match="no causal language model"):
        with_language_model(load_backbone(), str(tmp_path))


def test_training_teaches_the_decoder_to_tell_clips_apart(tmp_path, enroll_takes):
    tokenizer = Tokenizer(["<blank>", "▁one", "▁two", "<eos>"])
    backbone = random_backbone(tmp_path / "backbone", SMALL["conformer"], tokenizer)
    takes = [replace(take, words=(word,)) for take, word in zip(enroll_takes, ("one", "two"), strict=False)]
    takes[1] = replace(takes[1], footage=replace(takes[1].footage, crops=255 - takes[1].crops))
    network, augmentation = (
        backbone.network.requires_grad_(),
        AugmentationConfig(4, 0, 0, timing=0, appearance=0, plain=True),
    )
    objective, optimiser = (
        ReadingObjective(network, tokenizer, takes, TrainingSettings(augmentation=augmentation)),
        torch.optim.Adam(network.parameters(), 0.005),
    )
    batches = Batches(takes, network.config, tokenizer, augmentation, 0)
    for step in range(25):
        optimiser.zero_grad()
        objective(batches[step]).backward()
        optimiser.step()
    views = network.view_of(torch.from_numpy(np.stack([take.crops for take in takes])))
    assert network(views, torch.tensor([75, 75])).decoder_context.losses([[1], [2]]).max() < 0.5


def test_a_beam_is_refused_where_there_is_no_decoder_network():
    with pytest.raises(EngineError, match="uses none"):
        Recognizer(beam=5)

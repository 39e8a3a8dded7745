"""The language model that the joint search fuses: its import, its storage, and what it does to a search."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from auto_avsr.seeded_lm import SEARCH_TOKENS, encoded_frames, lm_weights, small_lm, that_ends_its_texts
from helpers import cli
from small_models import small_checkpoint, subword_folder
from vsr_runtime.decoding.joint_search import joint_search
from vsr_runtime.decoding.prefix import SearchSpace
from vsr_sdk import BackboneError
from vsr_train.backbones.auto_avsr import import_checkpoint
from vsr_train.backbones.backbone import load_backbone, save_backbone
from vsr_train.backbones.espnet_lm import read_lm
from vsr_train.networks.hooks import NO_HOOKS
from vsr_train.networks.text_decoder import DecoderContext

EXPECTED = np.load(Path(__file__).parents[1] / "support/auto_avsr/lm_expected.npz")


@pytest.fixture(scope="module")
def brought(tmp_path_factory):
    """A checkpoint, a tokenizer and a language model, and the backbone that they make."""
    folder = tmp_path_factory.mktemp("brought")
    torch.save(that_ends_its_texts(small_checkpoint("old", SEARCH_TOKENS), bias=-15), folder / "vsr.pth")
    tokenizer, lm = subword_folder(folder / "spm", SEARCH_TOKENS), small_lm(folder / "lm", SEARCH_TOKENS)
    cli("import", folder / "vsr.pth", "--tokenizer", tokenizer, "--lm", lm, "--out", folder / "backbone")
    return folder


def imported(brought, out, lm):
    return import_checkpoint(str(brought / "vsr.pth"), brought / "spm", out, lm=lm and str(lm))


def test_the_full_size_model_computes_what_the_authors_code_does(tmp_path):
    torch.save(lm_weights(), tmp_path / "model.pth")
    lm = read_lm(tmp_path / "model.pth")
    (tmp_path / "model.pth").unlink()
    assert sum(weight.numel() for weight in lm.network.parameters()) == 53_742_649
    found = lm.log_probs(EXPECTED["tokens"].tolist())
    assert np.abs(found[:, :64].numpy() - EXPECTED["log_probs"]).max() < 1e-3


def test_the_search_finds_the_texts_that_the_authors_search_does(brought):
    backbone, changed = load_backbone(brought / "backbone"), 0
    network, space = backbone.network, SearchSpace(backbone.tokenizer)
    for number, (text, lead) in enumerate(zip(EXPECTED["texts"], EXPECTED["leads"], strict=True)):
        frames = encoded_frames(number, network.width)
        context = network.decoder.context(frames[None], torch.ones(1, len(frames)), NO_HOOKS)
        model = DecoderContext(network.decoder, *context, NO_HOOKS).text_model()
        search = (model, network.head(frames).log_softmax(-1).numpy(), space, 40, len(frames))
        found = joint_search(*search)
        assert found[0].tokens == tuple(text[text > 0])
        if lead < 4:  # we do not finish texts that are further behind
            assert found[0].log_prob - found[1].log_prob == pytest.approx(lead, abs=1e-3)
        changed += joint_search(*search, lm_weight=0)[0].tokens != found[0].tokens
    assert changed >= 5


def test_a_language_model_leaves_the_fingerprint_that_prompts_depend_on(brought, tmp_path):
    fused = load_backbone(brought / "backbone")
    assert (
        imported(brought, tmp_path / "plain", None).backbone.fingerprint == fused.config.backbone.fingerprint
    )
    assert load_backbone(tmp_path / "plain").network.decoder_spec.lm is None
    assert "Language model: `model.pth`" in fused.card


def test_a_backbone_that_is_trained_on_keeps_its_language_model_frozen(brought, tmp_path):
    backbone = load_backbone(brought / "backbone")
    backbone.network.requires_grad_().train()
    assert not any(weight.requires_grad for weight in backbone.network.external_lm.network.parameters())
    save_backbone(tmp_path / "tuned", backbone, None, "", False)
    assert load_backbone(tmp_path / "tuned").config.external_lm == backbone.config.external_lm


@pytest.mark.parametrize("spoil", [lambda whole: whole[:-9], lambda whole: whole[:-4] + bytes(4)])
def test_a_stored_language_model_that_is_damaged_is_named(brought, tmp_path, spoil):
    imported(brought, tmp_path / "backbone", brought / "lm")
    stored = tmp_path / "backbone/lm.safetensors"
    stored.write_bytes(spoil(stored.read_bytes()))
    with pytest.raises(BackboneError, match=r"damaged \(lm.safetensors"):
        load_backbone(tmp_path / "backbone")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('{"head": 3, "pos_enc": "sinusoidal"}', "without positional encoding"),
        ('{"head": 5, "pos_enc": "none"}', "must divide the width of 12"),
        ('{"head": "3", "pos_enc": "none"}', "must divide"),
        ("<html>", "not valid JSON"),
        ("[0, 41, {}]", "its settings are needed"),
    ],
)
def test_settings_that_would_be_read_wrongly_are_refused(settings, message, tmp_path):
    path = small_lm(tmp_path)
    (tmp_path / "model.json").write_text(settings)
    with pytest.raises(BackboneError, match=message):
        read_lm(path)


def test_settings_may_have_the_weights_name_where_the_folder_is_shared(tmp_path):
    path = small_lm(tmp_path).rename(tmp_path / "lm.pth")
    (tmp_path / "model.json").rename(tmp_path / "lm.json")
    (tmp_path / "model.json").write_text(json.dumps([0, 41, {"aheads": 2}]))
    assert read_lm(path).spec.cache == (4, 3, 4)


def test_files_that_are_swapped_or_no_pair_are_named(brought, tmp_path):
    with pytest.raises(BackboneError, match="not an ESPnet Transformer language model"):
        imported(brought, tmp_path / "backbone", brought / "vsr.pth")
    with pytest.raises(BackboneError, match=r"is a language model. Name it with --lm"):
        import_checkpoint(str(brought / "lm"), brought / "spm", tmp_path / "backbone")
    with pytest.raises(BackboneError, match=r"lm.model.pth: the tokenizer has 300 tokens"):
        imported(brought, tmp_path / "backbone", small_lm(tmp_path / "lm", tokens=60))
    assert not (tmp_path / "backbone").exists()

"""Reading with an engine that has an external language model."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from helpers import CLIP, cli
from vsr_export.kept_calibration import kept_calibration
from vsr_export.parity import check_parity
from vsr_runtime.formats.calibration import Calibration
from vsr_runtime.formats.manifest import FORMAT, read_manifest
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends import probe
from vsr_runtime.inference.engine import Engine
from vsr_runtime.inference.kv_cache import KvCache
from vsr_sdk import EngineError, ExportError, Recognizer
from vsr_train.backbones.backbone import load_backbone_of
from vsr_train.methods.recipe import Recipe

PHRASES = ["a b", "c d", "e f", "g h", "i j"]


def shares(reader, lips):
    return {one.text: one.share for one in reader.read(lips).alternatives}


def test_the_weight_moves_the_texts_by_the_models_own_scores(small_engine, lips):
    folder = small_engine("conformer")
    backbone, reader = load_backbone_of(folder), Recognizer(folder, phrases=PHRASES, reject=False)
    plain, end = shares(reader.with_options(lm_weight=0), lips), len(backbone.tokenizer) - 1

    def prior(text):
        tokens = [end, *backbone.tokenizer.encode(text.split()), end]
        return float(
            backbone.network.external_lm.log_probs(tokens[:-1])[range(len(tokens) - 1), tokens[1:]].sum()
        )

    stronger = pickle.loads(pickle.dumps(reader.with_options(lm_weight=0.6))).with_prompt(None)
    for weight, fused in ((0.3, shares(reader, lips)), (0.6, shares(stronger, lips))):
        expected = np.array([plain[text] * np.exp(weight * prior(text)) for text in PHRASES])
        assert [fused[text] for text in PHRASES] == pytest.approx(expected / expected.sum(), abs=1e-3)
        assert fused != pytest.approx(plain, abs=1e-2)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_model_itself_is_converted_and_stays_near_float32(small_engine, precision):
    def first_token(engine):
        crops, prompt = probe.moving_pattern(9, (96, 96)), fill_slots(engine.manifest.slots, {})
        return KvCache(engine.graphs.encode(crops, prompt).text_model.lm).log_probs

    lower, full = (first_token(Engine(small_engine("conformer", one), "cpu")) for one in (precision, "fp32"))
    assert 0 < np.abs(lower - full).mean() / full.std() < probe.TOLERANCES[precision]


def test_a_language_model_that_differs_from_pytorch_fails_the_check(small_engine):
    backbone = load_backbone_of(engine := small_engine("conformer"))
    backbone.network.external_lm.network.head.bias[3] += 0.01
    with pytest.raises(ExportError, match="differs from PyTorch"):
        check_parity(engine, backbone, Recipe.parse(read_manifest(engine).method))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"lm_weight": bad}, "from 0 to 1") for bad in (-0.1, 3, float("nan"), "0.3")),
        ({"lm_weight": 0.3, "search": "ctc"}, "uses none"),
    ],
)
def test_a_weight_that_cannot_apply_is_refused(small_engine, options, message):
    with pytest.raises(EngineError, match=message):
        Recognizer(small_engine("conformer"), **options)


def test_the_command_line_passes_the_weight_on():
    assert "uses none" in cli("read", CLIP, "--lm-weight", 0.2, status=1).stderr


def test_another_language_model_drops_the_joint_searchs_calibration_alone(small_engine, tmp_path):
    old = read_manifest(small_engine("conformer"))
    fitted = {mode: Calibration(clips=30) for mode in ("ctc free", "attention free")}
    (tmp_path / "manifest.json").write_bytes(FORMAT.dump(replace(old, confidence=fitted)))
    assert kept_calibration(tmp_path, old)[0] == fitted
    kept, note = kept_calibration(tmp_path, replace(old, decoder=replace(old.decoder, lm=None)))
    assert list(kept) == ["ctc free"] and "language model changes" in note

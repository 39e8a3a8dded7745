"""What users stored must open whole in every later release. Never regenerate these fixtures."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import FIXTURES
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.inference.engine import Engine
from vsr_runtime.inference.kv_cache import KvCache
from vsr_runtime.vision.frames import FrameOptions
from vsr_sdk import LipClip, PhraseBook, Recognizer, extract_lips
from vsr_train.backbones.backbone import load_backbone
from vsr_train.enrolment.target import find_target

V1 = FIXTURES / "v1"
EXPECTED = np.load(V1 / "expected.npz")
CROPS = np.uint8(np.arange(9 * 96 * 96).reshape(9, 96, 96) ** 2 // 7 % 251)


def test_a_stored_engine_and_prompt_compute_what_they_did():
    log_probs = Recognizer(V1 / "engine", V1 / "prompt.npz").log_probs(LipClip(CROPS))
    assert log_probs == pytest.approx(EXPECTED["small"], abs=1e-3)


def test_a_stored_backbone_and_prompt_compute_what_they_did():
    target = find_target(engine=V1 / "engine", resume=V1 / "prompt.npz")
    network = target.backbone.network
    views = network.view_of(torch.from_numpy(CROPS)[None])
    log_probs = target.recipe.run(network, target.earlier_values, views, torch.tensor([9])).log_probs
    assert log_probs[0].numpy() == pytest.approx(EXPECTED["small"], abs=1e-3)


def test_a_stored_prompt_makes_of_a_stored_video_what_it_did():
    reader = Recognizer("grid-tiny-1", V1 / "grid-tiny-1.npz")
    assert reader.read(V1 / "drawn.mp4").text == "place green at y three again"
    lips = extract_lips(V1 / "drawn.mp4", options=FrameOptions(mesh_every=1))
    assert np.abs(np.exp(reader.log_probs(lips)) - np.exp(EXPECTED["drawn"])).max() < 0.1


def test_a_version_1_user_who_was_read_well_at_enrolment_is_judged_more_strictly():
    stored = load_prompt(V1 / "grid-tiny-1.npz")
    scores = stored.header.enrolment
    well = replace(scores, after=replace(scores.after, wer=replace(scores.after.wer, errors=2)))
    strict = Recognizer(prompt=replace(stored, header=replace(stored.header, enrolment=well)).to_bytes())
    doubtful = strict.read(V1 / "drawn.mp4")
    assert (doubtful.text, doubtful.diagnostics.weakest_check) == ("", "foreign")


@pytest.mark.parametrize(
    ("name", "fingerprint"), [("grid-tiny-1", "bf2f309ba131a44e6693debe"), ("grid-tiny-2", "2e7ef3b1b0cb")]
)
def test_the_built_in_weights_never_change(name, fingerprint):
    identity = load_backbone(name).config.backbone
    assert identity == read_manifest(find_engine(name)).backbone
    assert identity.fingerprint.startswith(fingerprint)


@pytest.mark.parametrize("kind", ["attention", "llm"])
def test_stored_decoder_networks_compute_what_they_did(kind):
    folder = V1 / kind
    expected, engine, prompt = (
        np.load(folder / "expected.npz"),
        Engine(folder / "engine", "cpu"),
        folder / "prompt.npz",
    )
    encoding = engine.graphs.encode(
        CROPS, load_prompt(prompt).graph_inputs(engine.manifest.backbone, engine.manifest.slots)
    )
    tolerance = 0.15 if engine.manifest.precision == "int8" else 2e-3
    assert encoding.log_probs == pytest.approx(expected["head"], abs=tolerance)
    assert KvCache(encoding.text_model).log_probs == pytest.approx(expected["first"], abs=tolerance)
    target = find_target(engine=folder / "engine", resume=prompt)
    network = target.backbone.network
    views = network.view_of(torch.from_numpy(CROPS)[None])
    decoder_context = target.recipe.run(
        network, target.earlier_values, views, torch.tensor([9])
    ).decoder_context
    assert KvCache(decoder_context.text_model()).log_probs == pytest.approx(expected["in_pytorch"], abs=2e-3)


def test_a_stored_prompts_phrases_ngrams_and_calibration_open_whole():
    header = load_prompt(V1 / "phrases.npz").header
    assert header.habits["call the nurse"] == 2 and header.confidence["version 1 phrases"].clips == 2
    assert Recognizer(prompt=V1 / "phrases.npz").read(V1 / "drawn.mp4").text == "Call the nurse"


def test_version_2_artefacts_compute_what_they_did():
    folder = FIXTURES / "v2"
    expected, target = (
        np.load(folder / "expected.npz"),
        find_target(engine=folder / "engine", resume=folder / "prompt.npz"),
    )
    reader, network = Recognizer(folder / "engine", folder / "prompt.npz"), target.backbone.network
    encoding = reader.span_reader.encode(CROPS)
    result = target.recipe.run(
        network, target.earlier_values, network.view_of(torch.from_numpy(CROPS)[None]), torch.tensor([9])
    )
    for name, in_torch in zip(
        ("log_probs", "features", "speech"), (result.log_probs, *result.per_frame), strict=True
    ):
        assert getattr(encoding, name) == pytest.approx(expected[name], abs=1e-3)
        assert in_torch[0].numpy() == pytest.approx(expected[name], abs=1e-3)


def test_version_2_prompts_make_of_a_stored_video_what_they_did_and_can_be_edited():
    assert (
        Recognizer(prompt=FIXTURES / "v2/grid-tiny-2.npz").read(V1 / "drawn.mp4").text
        == "place green at y three again"
    )
    book = PhraseBook(FIXTURES / "v2/phrases.npz")
    assert Recognizer(prompt=FIXTURES / "v2/phrases.npz").read(V1 / "drawn.mp4").text == "水をください"
    book.remove("Lights on!")
    assert Recognizer(prompt=book.to_bytes()).read(V1 / "drawn.mp4").text == "水をください"

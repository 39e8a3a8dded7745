from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from helpers import FIXTURES, ROOT, cli
from small_networks import SMALL, random_backbone
from vsr_export import engine_folder
from vsr_export.parity import check_parity
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.engine import Engine
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_sdk import ExportError, OutputError, PromptError, Recognizer, TrainingError
from vsr_train.backbones.backbone import load_backbone, load_backbone_of
from vsr_train.enrolment.target import find_target
from vsr_train.methods.padding import Padding
from vsr_train.methods.recipe import EVERY_VISION_METHOD, METHODS, Recipe

STORED = FIXTURES / "v1"
VISION = [name for name, method in METHODS.items() if method.level == "vision"]


@pytest.mark.parametrize("method", [*VISION, "yeo", "pad:2+cat:1+lora:3+adapter:5", EVERY_VISION_METHOD])
def test_each_method_agrees_between_pytorch_and_the_built_in_engine(method, lips):
    network, recipe, engine = load_backbone().network, Recipe.parse(method), Engine()
    torch.manual_seed(0)
    values = {
        s.name: torch.randn(s.shape) * (0.05 if s.name[:3] in ("lor", "ada") else 1)
        for s in recipe.slots(network)
    }
    expected = recipe.run(
        network, values, network.view_of(torch.from_numpy(lips.crops)[None]), torch.tensor([75])
    ).log_probs
    inputs = fill_slots(engine.manifest.slots, {name: value.numpy() for name, value in values.items()})
    prompted, base = (
        engine.graphs.encode(lips.crops, one).log_probs
        for one in (inputs, fill_slots(engine.manifest.slots, {}))
    )
    assert np.abs(prompted - expected[0].numpy()).max() < 2e-3
    assert np.abs(prompted - base).max() > 0.1


def test_the_built_in_graph_has_a_dynamic_length_prompt_inputs_and_no_paths():
    data = (find_engine(None) / "model.onnx").read_bytes()
    model = onnx.load_from_string(data)
    inputs = {entry.name: entry.type.tensor_type for entry in model.graph.input}
    assert inputs["crops"].shape.dim[1].dim_param and inputs["crops"].elem_type == onnx.TensorProto.UINT8
    assert {"add.frame", "pad.stem", "cat.tokens", "lora-conv.stem.a"} <= inputs.keys()
    assert [17 <= opset.version <= 20 for opset in model.opset_import] == [True]
    assert b".py" + b'"' not in data and str(ROOT).encode() not in data


def test_a_graph_that_differs_from_pytorch_fails_the_check(small_engine, monkeypatch):
    engine = small_engine("tiny")
    backbone, recipe = load_backbone_of(engine), Recipe.parse(read_manifest(engine).method)
    assert check_parity(engine, backbone, recipe) < 1e-3
    monkeypatch.setattr(Padding, "ring", lambda self, ring, site: ring)
    with pytest.raises(ExportError, match="with a prompt"):
        check_parity(engine, backbone, recipe)


def test_a_graph_whose_features_alone_are_a_hundredth_off_fails_the_check(small_engine):
    engine = small_engine("tiny")
    backbone, recipe = load_backbone_of(engine), Recipe.parse(read_manifest(engine).method)
    backbone.network.register_forward_hook(lambda _, __, out: replace(out, features=1.01 * out.features))
    with pytest.raises(ExportError, match="without a prompt"):
        check_parity(engine, backbone, recipe)


def test_an_engine_with_few_slots_says_what_to_export(tmp_path):
    engine = tmp_path / "engine"
    cli("export", "--backbone", STORED / "backbone", "--method", "add", "--out", engine)
    with pytest.raises(PromptError, match=r"no slot for .*vsr-sdk export --method"):
        Recognizer(engine, STORED / "prompt.npz")
    assert str(find_target(engine=engine).recipe) == "add"
    with pytest.raises(TrainingError, match="slots for add only"):
        find_target(engine=engine, method="lora")


def test_export_never_replaces_a_folder_of_other_files(tmp_path):
    backbone = random_backbone(tmp_path / "backbone", SMALL["tiny"], Tokenizer())
    with pytest.raises(OutputError, match="holds other files"):
        engine_folder.export_engine(engine_folder.ExportJob(backbone.folder), backbone.folder, force=True)
    assert load_backbone(backbone.folder).config == backbone.config

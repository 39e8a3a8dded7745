"""TensorRT-RTX builds real plans without a GPU."""

import shutil
from types import SimpleNamespace

import pytest

from helpers import FAMILIES, FIXTURES, cli
from vsr_runtime.formats.manifest import CLIP_INPUTS, read_manifest
from vsr_runtime.inference.backends import plan_builder, tensorrt_backend, tensorrt_library
from vsr_sdk import BackendError

api = pytest.importorskip("tensorrt_rtx")


@pytest.fixture(autouse=True)
def rtx(monkeypatch):
    monkeypatch.setenv(tensorrt_library.CHOICE_VARIABLE, "tensorrt_rtx")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_plan_is_built_and_the_prompts_are_its_float_inputs(
    small_engine, family, precision, tmp_path, monkeypatch
):
    engine, inputs = shutil.copytree(small_engine(family, precision), tmp_path / "engine"), {}
    profile, readers_of_crops = plan_builder._profile, []

    def noting(builder, network):
        for tensor in map(network.get_input, range(network.num_inputs)):
            inputs[tensor.name] = (tuple(tensor.shape), tensor.dtype.name)
        for layer in map(network.get_layer, range(network.num_layers)):
            if any((one := layer.get_input(at)) and one.name == "crops" for at in range(layer.num_inputs)):
                readers_of_crops.append(layer.type.name)
        return profile(builder, network)

    monkeypatch.setattr(plan_builder, "_profile", noting)
    cli("build", engine)
    manifest, plans = read_manifest(engine), [plan.read_bytes() for plan in engine.glob("*.plan")]
    slots = {slot.name: (slot.shape, "FLOAT") for slot in manifest.slots}
    assert set(readers_of_crops) == {"CAST"}
    assert len(plans) == len(manifest.graphs) and len(slots) > 20
    assert {n: facts for n, facts in inputs.items() if n not in CLIP_INPUTS and ".mask" not in n} == slots
    assert all(any(name.encode() in plan for plan in plans) for name in slots)


def test_a_graph_that_tensorrt_rejects_is_an_error_with_its_reason(small_engine):
    graph = small_engine("tiny", "int8") / "model.cpu.onnx"
    with pytest.raises(BackendError, match=r"cannot read .*model.cpu.onnx \(.+\)"):
        plan_builder.build_plan(tensorrt_library.open_tensorrt(), graph)


def test_a_plan_is_built_without_tf32_and_for_stream_capture(monkeypatch):
    configs, create = [], api.Builder.create_builder_config
    monkeypatch.setattr(
        api.Builder, "create_builder_config", lambda own: configs.append(create(own)) or configs[0]
    )
    plan_builder.build_plan(tensorrt_library.open_tensorrt(), FIXTURES / "v1/engine/model.onnx")
    assert configs[0].flags == 1 << int(api.BuilderFlag.REQUIRE_USER_ALLOCATION)


@pytest.mark.parametrize(("name", "capability"), [("RTX 2060", 75), ("H100", 90)])
def test_a_card_that_it_cannot_serve_is_told_what_to_use(name, capability, monkeypatch):
    engine, gpu = FIXTURES / "v1/engine", SimpleNamespace(name=name, capability=capability)
    monkeypatch.setattr(tensorrt_backend, "open_gpu", lambda: gpu)
    with pytest.raises(BackendError, match=rf"{name}.*vsr-sdk\[tensorrt\] or the cuda backend"):
        tensorrt_backend.build_plans(engine, read_manifest(engine))

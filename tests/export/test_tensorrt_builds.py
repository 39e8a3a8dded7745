"""TensorRT-RTX builds real plans without a GPU."""

import shutil
from types import SimpleNamespace

import pytest

from helpers import FAMILIES, cli
from vsr_runtime.formats.manifest import CLIP_INPUTS, read_manifest
from vsr_runtime.inference.backends import plan_builder, tensorrt_backend, tensorrt_library
from vsr_sdk import BackendError

pytest.importorskip("tensorrt_rtx")


@pytest.fixture(autouse=True)
def rtx(monkeypatch):
    monkeypatch.setenv(tensorrt_library.CHOICE_VARIABLE, "tensorrt_rtx")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_plan_is_built_and_the_prompts_are_its_float_inputs(
    small_engine, family, precision, tmp_path, monkeypatch
):
    engine, inputs = shutil.copytree(small_engine(family, precision), tmp_path / "engine"), {}
    profile = plan_builder._profile

    def noting(builder, network):
        for tensor in map(network.get_input, range(network.num_inputs)):
            inputs[tensor.name] = (tuple(tensor.shape), tensor.dtype.name)
        return profile(builder, network)

    monkeypatch.setattr(plan_builder, "_profile", noting)
    cli("build", engine)
    manifest, plans = read_manifest(engine), [plan.read_bytes() for plan in engine.glob("*.plan")]
    slots = {slot.name: (slot.shape, "FLOAT") for slot in manifest.slots}
    assert len(plans) == len(manifest.graphs) and len(slots) > 20
    assert {n: facts for n, facts in inputs.items() if n not in CLIP_INPUTS and ".mask" not in n} == slots
    assert all(any(name.encode() in plan for plan in plans) for name in slots)


def test_a_graph_that_tensorrt_rejects_is_an_error_with_its_reason(small_engine):
    graph = small_engine("tiny", "int8") / "model.cpu.onnx"
    with pytest.raises(BackendError, match=r"cannot read .*model.cpu.onnx \(.+\)"):
        plan_builder.build_plan(tensorrt_library.open_tensorrt(), graph)


def test_a_turing_card_is_told_what_to_use(small_engine, monkeypatch):
    engine = small_engine("tiny")
    monkeypatch.setattr(tensorrt_backend, "open_gpu", lambda: SimpleNamespace(name="RTX 2060 (sm_75)"))
    with pytest.raises(BackendError, match=r"RTX 2060.*vsr-sdk\[tensorrt\] or the cuda backend"):
        tensorrt_backend.build_plans(engine, read_manifest(engine))

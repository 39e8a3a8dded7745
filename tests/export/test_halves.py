import numpy as np
import onnx
import pytest

from small_engines import convert_engine
from small_networks import SMALL, random_backbone
from vsr_calibration import graph_edits, winograd
from vsr_export.engine_folder import ExportJob, export_engine
from vsr_runtime.formats.manifest import cpu_form, read_manifest
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends import plan_builder, probe, tensorrt_library
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.backends.probe import random_tensors
from vsr_runtime.inference.engine import Engine
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.text.tokenizer import CHARACTERS, END, Tokenizer

pytestmark = pytest.mark.xdist_group("halves")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A small network that is exported as a large one would be."""
    folder = tmp_path_factory.mktemp("halves")
    backbone = random_backbone(folder / "backbone", SMALL["conformer"], Tokenizer([*CHARACTERS, END]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph_edits, "LARGE_BYTES", 0)
        patch.setattr(winograd, "_FEWEST_CHANNELS", 8)
        export_engine(ExportJob(backbone.folder, "add+pad+lora-att"), folder / "fp32")
        for precision in ("fp16", "int8"):
            convert_engine(folder / "fp32", precision, folder / precision)
    return folder


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_frames_and_prompts_pass_the_front_end_once_and_read_as_in_the_whole_graph(
    large, precision, monkeypatch
):
    folder = large / precision
    engine, manifest = Engine(folder, "cpu"), read_manifest(folder)
    names = [name.replace(".onnx", ".cpu.onnx") if precision == "int8" else name for name in manifest.graphs]
    whole = Graphs("cpu", [CpuSession(folder / name) for name in names], manifest.decoder)
    alice, nobody = (fill_slots(manifest.slots, one) for one in (random_tensors(manifest.slots, 1), {}))
    rng = np.random.default_rng(0)
    crops = rng.integers(0, 256, (40, *manifest.crop.shape), np.uint8)
    changed = np.concatenate([crops[:20], crops[25:]])
    looks = [(crops[:10], alice), (crops[:25], alice), (crops, alice), (changed, alice), (crops, nobody)]
    expected = [whole.encode(*look).log_probs for look in looks]

    frames, users, run = [], [], CpuSession.run

    def counted(session, inputs, prompt):
        frames.extend([inputs["crops"].shape[1]] if len(inputs) == 2 else [])
        users.extend([] if inputs else [prompt is alice])
        return run(session, inputs, prompt)

    monkeypatch.setattr(CpuSession, "run", counted)
    for look, right in zip(looks, expected, strict=True):
        assert engine.graphs.encode(*look).log_probs == pytest.approx(
            right, abs=0.02 if precision == "fp16" else 1e-4
        )
    assert frames == [10, 15 + 4, 15 + 4, 15 + 4, 40]
    assert users == [True, False]
    back = onnx.load(folder / "back.cpu.onnx", load_external_data=False).graph
    assert not any(node.op_type.endswith("MaxPool") for node in back.node)


def test_kernels_that_a_prompt_changes_are_made_outside_the_graph_that_runs_for_each_frame(
    small_engine, tmp_path, monkeypatch
):
    source, folder = small_engine("conformer"), tmp_path / "engine"
    monkeypatch.setattr(graph_edits, "LARGE_BYTES", 0)
    convert_engine(source, "int8", folder)
    engine = Engine(folder, "cpu")
    sessions = [CpuSession(folder / cpu_form(name)) for name in engine.manifest.graphs]
    whole = Graphs("cpu", sessions, engine.manifest.decoder)
    assert probe.difference(engine.graphs, whole, engine.manifest) < 1e-4
    front = CpuSession(folder / "front.cpu.onnx")
    assert not any(name.startswith("lora") for name in front.input_shapes)


def test_a_graph_that_shrinks_to_a_small_one_takes_its_weights_along(large, tmp_path):
    convert_engine(large / "fp32", "int8", tmp_path / "engine")
    assert not list((tmp_path / "engine").glob("*.weights"))
    assert Engine(tmp_path / "engine", "cpu").manifest.front_end_reach is None


def test_tensorrt_builds_a_graph_whose_weights_lie_beside_it(large, monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setenv(tensorrt_library.CHOICE_VARIABLE, "tensorrt_rtx")
    assert (large / "fp32/model.onnx.weights").exists()
    assert plan_builder.build_plan(tensorrt_library.open_tensorrt(), large / "fp32/model.onnx")[0]

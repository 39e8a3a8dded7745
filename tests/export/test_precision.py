import numpy as np
import onnx
import pytest

from helpers import ENROLL, FAMILIES, FIXTURES, TEST, cli, labelled_folder, rows_of
from small_engines import convert_engine
from vsr_calibration import precision
from vsr_runtime.formats.manifest import find_engine
from vsr_runtime.inference.backends import probe
from vsr_runtime.inference.engine import Engine
from vsr_sdk import Recognizer

PROMPT = FIXTURES / "v2/grid-tiny-2.npz"


def types_into(graph, *operators):
    model = onnx.shape_inference.infer_shapes(onnx.load(graph)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*model.value_info, *model.input)}
    return {types.get(node.input[0]) for node in model.node if node.op_type in operators}


@pytest.mark.parametrize("kind", ["fp16", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_precision_stays_near_float32_with_any_prompt(small_engine, family, kind):
    lower, full = (Engine(small_engine(family, one), "cpu") for one in (kind, "fp32"))
    assert lower.manifest.precision == kind and lower.graphs.input_shapes == full.graphs.input_shapes
    assert 0 < probe.difference(lower.graphs, full.graphs, full.manifest) < probe.TOLERANCES[kind]


def test_fp16_leaves_norms_and_softmaxes_in_float32(small_engine):
    graph = small_engine("conformer", "fp16") / "model.onnx"
    assert types_into(graph, "LayerNormalization", "Softmax", "LogSoftmax") == {onnx.TensorProto.FLOAT}
    assert onnx.TensorProto.FLOAT16 in types_into(graph, "Conv") & types_into(graph, "MatMul")


def test_int8_for_tensorrt_is_symmetric(small_engine):
    graph = onnx.load(small_engine("conformer", "int8") / "model.onnx").graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [stored[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)


def test_int8_export_reports_its_drift_and_serves_a_user_who_enrolled_apart(tmp_path):
    clips, engine = labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:4]), tmp_path / "engine"
    said = cli("export", "--precision", "int8", "--calibrate", clips, "--out", engine).stdout
    assert said.count("a drift of") == 2 and said.count("WER") == 2
    assert (engine / "model.cpu.onnx").stat().st_size < (find_engine(None) / "model.onnx").stat().st_size
    lower, full = (Recognizer(one, PROMPT, backend="cpu") for one in (engine, None))
    assert lower.precision == "int8" and lower.read(TEST / "03.mp4").text == full.read(TEST / "03.mp4").text


def test_sensitive_layers_stay_in_float_until_the_drift_is_small(small_engine, tmp_path, monkeypatch):
    loose = convert_engine(small_engine("tiny"), "int8", tmp_path / "loose")[0]
    monkeypatch.setattr(precision, "MAX_DIVERGENCE", loose.drift.divergence * 0.8)
    strict = convert_engine(small_engine("tiny"), "int8", tmp_path / "strict")[0]
    assert loose.in_float == 0 < strict.in_float < strict.layers
    assert strict.drift.divergence < loose.drift.divergence


def test_int8_without_enough_real_clips_is_refused(tmp_path):
    export = ("export", "--precision", "int8", "--out", tmp_path / "engine")
    assert "--calibrate" in cli(*export, status=1).stderr
    clips = labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:1])
    assert "at least 3 clips" in cli(*export, "--calibrate", clips, status=1).stderr
    assert not (tmp_path / "engine").exists()

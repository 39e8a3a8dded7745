"""The processor's rewrites of a convolution, against the plain operator, over sizes and strides."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from vsr_calibration import int8_front_end, winograd
from vsr_calibration.graph_edits import save_model
from vsr_calibration.int8 import to_int8_for_cpu, to_int8_for_tensorrt
from vsr_calibration.ranges import Watcher
from vsr_runtime.inference.backends.cpu import CpuSession

CHANNELS = 8
SIZES = [(1, 1), (2, 5), (3, 3), (6, 6), (7, 4), (11, 11), (13, 22)]
TAILS = {
    "SiLU": "gate = Sigmoid(maps) last = Mul(maps, gate)",
    "pool": """pooled = MaxPool<kernel_shape = [3, 3], strides = [1, 1], pads = [1, 1, 1, 1]>(maps)
        last = Relu(pooled)""",
    "shared ReLU6": "clipped = Clip(maps, floor, ceiling) last = Add(maps, clipped)",
}


def network(size, stride, tail="last = Identity(maps)"):
    out = ", ".join(str((side - 1) // stride + 1) for side in size)
    text = f"""<ir_version: 9, opset_import: ["" : 18]>
    one (float[T, {CHANNELS}, {size[0]}, {size[1]}] crops) => (float[T, {CHANNELS}, {out}] result)
    <float[{CHANNELS}, {CHANNELS}, 3, 3] kernel = {{{numbers(CHANNELS**2 * 9)}}},
     float[{CHANNELS}] bias = {{{numbers(CHANNELS)}}}, float floor = {{0}}, float ceiling = {{6}}> {{
        [conv] maps = Conv<strides = [{stride}, {stride}], pads = [1, 1, 1, 1]>(crops, kernel, bias)
        {tail}
        result = Identity(last)
    }}"""
    return ir.from_proto(onnx.shape_inference.infer_shapes(onnx.parser.parse_model(text)))


def numbers(count):
    return ", ".join(f"{one:.4f}" for one in np.random.default_rng(count).normal(0, 0.5, count))


def result_of(model, size, path):
    save_model(model, path)
    return CpuSession(path).run(clip_of(size), {})[0]


def clip_of(size):
    return {"crops": np.random.default_rng(0).normal(0.5, 1, (5, CHANNELS, *size)).astype(np.float32)}


def in_int8(model, size, folder):
    save_model(model, folder / "float.onnx")
    watcher = Watcher(folder / "float.onnx", folder / "watched.onnx")
    watcher.run(clip_of(size), {})
    to_int8_for_cpu(model.graph, watcher.ranges, set())
    return result_of(model, size, folder / "int8.onnx")


def count(model, operator):
    return sum(node.op_type == operator for node in model.graph)


@pytest.mark.parametrize("size", SIZES)
def test_winograd_computes_the_convolution(size, tmp_path, monkeypatch):
    monkeypatch.setattr(winograd, "_FEWEST_CHANNELS", CHANNELS)
    model = network(size, 1)
    expected = result_of(model, size, tmp_path / "plain.onnx")
    winograd.to_winograd(model.graph)
    assert result_of(model, size, tmp_path / "fast.onnx") == pytest.approx(expected, abs=1e-4)
    assert count(model, "Conv") == 0


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", SIZES)
def test_skipping_the_taps_on_padding_changes_no_bit(size, stride, tmp_path, monkeypatch):
    results, convolutions = [], []
    for pixels, taps in ((0, 0), (1000, 0), (1000, 1)):  # frame by frame, as one 3D image, and in regions
        monkeypatch.setattr(int8_front_end, "_SMALL_MAP_PIXELS", pixels)
        monkeypatch.setattr(int8_front_end, "_MOST_USEFUL_TAPS", taps)
        results.append(in_int8(model := network(size, stride), size, tmp_path))
        convolutions.append(count(model, "QLinearConv"))
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])
    assert convolutions[0] == 1 and (convolutions[2] > 1 or max(size) <= stride)


@pytest.mark.parametrize("tail", TAILS)
def test_maps_stay_in_uint8_and_near_float32(tail, tmp_path):
    model = network((6, 6), 1, TAILS[tail])
    expected = result_of(model, (6, 6), tmp_path / "plain.onnx")
    assert np.std(in_int8(model, (6, 6), tmp_path) - expected) < 0.04 * expected.std()
    assert [count(model, one) for one in ("QuantizeLinear", "DequantizeLinear", "Transpose")] == [1, 1, 2]


def test_tensorrts_form_is_simulated_without_saturation(tmp_path):
    """Large inputs and equal weights overflow the 16-bit sums of x86 without VNNI."""
    ones = ", ".join("1" * 64**2)
    text = f"""<ir_version: 9, opset_import: ["" : 18]>
    one (float[T, 64] context) => (float[T, 64] result) <float[64, 64] kernel = {{{ones}}}> {{
        [product] result = MatMul(context, kernel)
    }}"""
    model, clip = ir.from_proto(onnx.parser.parse_model(text)), {"context": np.ones((2, 64), np.float32)}
    save_model(model, tmp_path / "float.onnx")
    watcher = Watcher(tmp_path / "float.onnx", tmp_path / "watched.onnx")
    (expected,) = watcher.run(clip, {})
    to_int8_for_tensorrt(model.graph, watcher.ranges, set())
    save_model(model, tmp_path / "int8.onnx")
    (found,) = CpuSession(tmp_path / "int8.onnx", simulate_int8=True).run(clip, {})
    assert found == pytest.approx(expected, rel=0.03)

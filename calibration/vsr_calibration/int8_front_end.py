"""A front end as ONNX Runtime's uint8 operators, channels last from its first convolution to its last.

Left to fuse Q/DQ pairs itself, ONNX Runtime transposes around each prompt's sum and pools channels first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import onnx_ir as ir

from vsr_calibration.graph_edits import apply, constant, frame_shape, operands, reshaped, weights_of
from vsr_calibration.layers import Layers
from vsr_calibration.quantisation import CPU_WEIGHT_RANGE, HEADROOM, quantised_weights, scale_for
from vsr_calibration.ranges import Ranges
from vsr_runtime.arrays import Floats

CONTRIB_DOMAIN = "com.microsoft"
_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_RECTIFIERS = ("Relu", "Clip")
# QLinearConv shares out one image at a time among its threads. Maps up to this size run as one 3D image.
_SMALL_MAP_PIXELS = 128
# Skipping the taps that fall on padding costs copies. It pays where at most this share of taps is left.
_MOST_USEFUL_TAPS = 0.8


@dataclass(frozen=True)
class _Quantised:
    value: ir.Value
    """uint8, (frames, H, W, C)."""
    scale: np.float32
    zero: int


@dataclass(frozen=True)
class _Run:
    """Along one axis, the inputs and the kernel taps of neighbouring outputs that meet the same padding."""

    inputs: slice
    taps: slice
    outputs: int


def quantise_front_end(graph: ir.Graph, ranges: Ranges, kept: set[str | None]) -> None:
    """`kept` names the convolutions to leave in float."""
    layers, rewriter = Layers(graph), _Rewriter(graph, ranges)
    chosen = {*layers.on_maps, *(node for node in layers.convolutions if node.name not in kept)}
    for node in [node for node in graph if node in chosen]:
        rewriter.rewrite(node)


class _Rewriter:
    def __init__(self, graph: ir.Graph, ranges: Ranges) -> None:
        self._graph, self._ranges = graph, ranges
        self._quantised: dict[ir.Value, _Quantised] = {}

    def rewrite(self, node: ir.Node) -> None:
        """Its users get a float copy of the result, which saving drops unless one of them stays in float."""
        result = node.outputs[0]
        if node.op_type == "Conv":
            quantised = self._convolution(node)
        elif not self._quantised.keys() & operands(node):
            return
        elif node.op_type == "MaxPool":
            quantised = self._max_pool(node)
        elif node.op_type in _RECTIFIERS:
            quantised = self._rectifier(node)
        elif any(value.const_value is not None or len(value.shape or ()) != 4 for value in operands(node)):
            return
        else:
            inputs = [part for value in operands(node) for part in self._parts(self._input(value))]
            quantised = self._qlinear(node.op_type, inputs, result)
        restored = apply(self._graph, "DequantizeLinear", self._parts(quantised))
        restored = apply(self._graph, "Transpose", [restored], perm=_CHANNELS_FIRST)
        restored.name, restored.type, restored.shape = f"{result.name}.restored", result.type, result.shape
        ir.convenience.replace_all_uses_with(result, restored)
        self._quantised[restored] = quantised

    def _input(self, value: ir.Value) -> _Quantised:
        if value not in self._quantised:
            target = self._calibrated(value)
            whole = apply(self._graph, "QuantizeLinear", self._parts(target))
            whole = apply(self._graph, "Transpose", [whole], perm=_CHANNELS_LAST)
            whole.dtype = ir.DataType.UINT8
            if value.shape is not None:
                whole.shape = ir.Shape([value.shape[axis] for axis in _CHANNELS_LAST])
            self._quantised[value] = replace(target, value=whole)
        return self._quantised[value]

    def _calibrated(self, value: ir.Value) -> _Quantised:
        low, high = self._bounds(value)
        scale = np.float32(scale_for(np.array(high - low), 255))
        return _Quantised(value, scale, round(-low / scale))

    def _bounds(self, value: ir.Value) -> tuple[float, float]:
        users, producer = [user for user, _ in value.uses()], value.producer()
        # No levels are spent on values that a rectifier will clip.
        if len(users) == 1 and users[0].op_type in (*_RECTIFIERS, "MaxPool"):
            return self._bounds(users[0].outputs[0])
        if producer is not None and producer.op_type == "Sigmoid":
            return 0.0, 1.0
        seen = self._ranges[value.name]
        low, high = HEADROOM * min(float(seen.low), 0), HEADROOM * max(float(seen.high), 0)
        return low, min(high, _ceiling(producer))

    def _qlinear(self, op: str, inputs: Sequence[ir.Value], result: ir.Value) -> _Quantised:
        target = self._calibrated(result)
        value = apply(self._graph, f"QLinear{op}", [*inputs, *self._parts(target)[1:]], CONTRIB_DOMAIN)
        return replace(target, value=value)

    def _max_pool(self, node: ir.Node) -> _Quantised:
        maps = self._input(operands(node)[0])
        window = {name: node.attributes[name] for name in ("kernel_shape", "strides", "pads")}
        return replace(maps, value=apply(self._graph, "NhwcMaxPool", [maps.value], CONTRIB_DOMAIN, **window))

    def _rectifier(self, node: ir.Node) -> _Quantised:
        maps = self._input(operands(node)[0])
        limits = maps.zero, round(min(float(maps.zero + _ceiling(node) / maps.scale), 255.0))
        if limits == (0, 255):
            return maps
        inputs = [maps.value, *(self._constant(np.array(limit, np.uint8)) for limit in limits)]
        return replace(maps, value=apply(self._graph, "Clip", inputs))

    def _convolution(self, node: ir.Node) -> _Quantised:
        data, kernel, *bias = operands(node)
        maps, target = self._input(data), self._calibrated(node.outputs[0])
        strides, pads = (list(node.attributes[name].as_ints()) for name in ("strides", "pads"))
        if (weights := weights_of(kernel)) is None:  # LoRA changes it
            scale = scale_for(HEADROOM * self._ranges[kernel.name].peak, CPU_WEIGHT_RANGE)
        else:
            weights, scale = quantised_weights(weights, 0, CPU_WEIGHT_RANGE)
        input_parts, output_parts = self._parts(maps)[1:], self._parts(target)[1:]
        kernel_parts = [self._constant(scale), self._constant(np.zeros(len(scale), np.int8))]
        biases = [self._bias(one, scale * maps.scale) for one in bias]

        def convolve(image: ir.Value, whole: ir.Value, **window: Any) -> ir.Value:
            inputs = [image, *input_parts, whole, *kernel_parts, *output_parts, *biases]
            return apply(self._graph, "QLinearConv", inputs, CONTRIB_DOMAIN, channels_last=1, **window)

        channels, height, width = frame_shape(node.outputs[0])
        if weights is None:
            whole = apply(self._graph, "QuantizeLinear", [kernel, *kernel_parts], axis=0)
            whole.dtype, whole.shape = ir.DataType.INT8, kernel.shape
        elif height * width > _SMALL_MAP_PIXELS:
            whole = self._constant(weights)
        else:
            result = self._over_clip(convolve, maps.value, frame_shape(data)[1:], weights, strides, pads)
            return replace(target, value=reshaped(self._graph, result, -1, height, width, channels))
        return replace(target, value=convolve(maps.value, whole, strides=strides, pads=pads))

    def _over_clip(
        self,
        convolve: Callable[..., ir.Value],
        maps: ir.Value,
        size: list[int],
        weights: np.ndarray,
        strides: list[int],
        pads: list[int],
    ) -> ir.Value:
        """The frames as one 3D image. Corners, edges and middle each get only the taps that reach them."""
        clip, weights = reshaped(self._graph, maps, 1, -1, *size, weights.shape[1]), weights[:, :, None]
        rows, columns = map(_runs, size, weights.shape[3:], strides, pads)
        useful = _useful_share(rows, weights.shape[3]) * _useful_share(columns, weights.shape[4])
        if useful > _MOST_USEFUL_TAPS:
            pads = [0, *pads[:2], 0, *pads[2:]]
            return convolve(clip, self._constant(weights), strides=[1, *strides], pads=pads)

        def region(row: _Run, column: _Run) -> ir.Value:
            kernel = self._constant(weights[..., row.taps, column.taps])
            return convolve(self._region(clip, row.inputs, column.inputs), kernel, strides=[1, *strides])

        bands = [apply(self._graph, "Concat", [region(row, one) for one in columns], axis=3) for row in rows]
        return apply(self._graph, "Concat", bands, axis=2)

    def _region(self, clip: ir.Value, rows: slice, columns: slice) -> ir.Value:
        starts_ends_axes = np.array([[rows.start, columns.start], [rows.stop, columns.stop], [2, 3]])
        return apply(self._graph, "Slice", [clip, *map(self._constant, starts_ends_axes)])

    def _bias(self, bias: ir.Value, scale: Floats) -> ir.Value:
        shift = weights_of(bias)
        assert shift is not None
        return self._constant(np.round(shift.astype(float) / scale).clip(-(2**30), 2**30).astype(np.int32))

    def _parts(self, one: _Quantised) -> list[ir.Value]:
        return [one.value, self._constant(np.array(one.scale)), self._constant(np.array(one.zero, np.uint8))]

    def _constant(self, array: np.ndarray) -> ir.Value:
        return constant(self._graph, f"front_end.int8.{len(self._graph.initializers)}", array.copy())


def _ceiling(node: ir.Node | None) -> float:
    limit = weights_of(operands(node)[2]) if node is not None and node.op_type == "Clip" else None
    return np.inf if limit is None else float(limit)


def _runs(size: int, taps: int, stride: int, padding: int) -> list[_Run]:
    runs, starts = [], range(-padding, size + padding - taps + 1, stride)
    for (first, end), group in groupby(starts, lambda start: (max(-start, 0), min(size - start, taps))):
        own = list(group)
        runs.append(_Run(slice(own[0] + first, own[-1] + end), slice(first, end), len(own)))
    return runs


def _useful_share(runs: list[_Run], taps: int) -> float:
    used = [run.taps.stop - run.taps.start for run in runs]
    return float(np.average(used, weights=[run.outputs for run in runs])) / taps

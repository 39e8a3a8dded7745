"""INT8 in two forms: symmetric Q/DQ for TensorRT, and what runs fastest on a processor."""

import numpy as np
import onnx_ir as ir

from vsr_calibration.graph_edits import apply, constant, operands, weights_of
from vsr_calibration.int8_front_end import CONTRIB_DOMAIN, quantise_front_end
from vsr_calibration.layers import Layers
from vsr_calibration.quantisation import CPU_WEIGHT_RANGE, FULL_RANGE, HEADROOM, quantised_weights, scale_for
from vsr_calibration.ranges import Ranges


def to_int8_for_tensorrt(graph: ir.Graph, ranges: Ranges, kept: set[str | None]) -> None:
    """TensorRT takes only constant INT8 weights, so a kernel that a prompt changes stays in float."""
    rounded: dict[ir.Value, ir.Value] = {}
    for node in Layers(graph).heavy:
        data, kernel = operands(node)[:2]
        if node.name not in kept and kernel.const_value is not None:
            if data not in rounded:
                rounded[data] = _fake_quantised(graph, data, ranges)
            node.replace_input_with(0, rounded[data])
            axis = 0 if node.op_type == "Conv" else 1
            parts = _int8_parts(graph, kernel, axis, FULL_RANGE)
            node.replace_input_with(1, apply(graph, "DequantizeLinear", parts, axis=axis))


def to_int8_for_cpu(graph: ir.Graph, ranges: Ranges, kept: set[str | None]) -> None:
    """The front end stays in INT8 from end to end. Each matrix product finds its input's range as it runs."""
    graph.opset_imports[CONTRIB_DOMAIN] = 1
    products = [node for node in Layers(graph).products if node.name not in kept]
    quantise_front_end(graph, ranges, kept)
    for node in products:
        _quantise_product(graph, node)


def _quantise_product(graph: ir.Graph, node: ir.Node) -> None:
    data, kernel = operands(node)
    inputs, result = [data, *_int8_parts(graph, kernel, 1, CPU_WEIGHT_RANGE)], node.outputs[0]
    users = [user for user, _ in result.uses()]
    if len(users) == 1 and users[0].op_type == "Add":
        bias = operands(users[0])[1]
        if (shift := weights_of(bias)) is not None and shift.ndim == 1:
            inputs, result = [*inputs, bias], users[0].outputs[0]
    product = apply(graph, "DynamicQuantizeMatMul", inputs, CONTRIB_DOMAIN)
    ir.convenience.replace_all_uses_with(result, product)


def _fake_quantised(graph: ir.Graph, value: ir.Value, ranges: Ranges) -> ir.Value:
    parts = {"scale": scale_for(HEADROOM * ranges[value.name].peak, FULL_RANGE), "zero": np.array(0, np.int8)}
    stored = [constant(graph, f"{value.name}.{name}", part) for name, part in parts.items()]
    return apply(graph, "DequantizeLinear", [apply(graph, "QuantizeLinear", [value, *stored]), *stored])


def _int8_parts(graph: ir.Graph, kernel: ir.Value, axis: int, top: int) -> list[ir.Value]:
    weights = weights_of(kernel)
    assert weights is not None
    whole, scale = quantised_weights(weights, axis, top)
    parts = {"int8": whole, "scale": scale, "zero": np.zeros(len(scale), np.int8)}
    return [constant(graph, f"{kernel.name}.{name}", part) for name, part in parts.items()]

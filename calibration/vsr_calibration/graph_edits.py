"""Small changes to an ONNX graph, and saving it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from vsr_runtime.formats.manifest import LARGE_BYTES, WEIGHTS_SUFFIX


def save_model(model: ir.Model, path: Path) -> None:
    model.graph.sort()
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)
    size = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
    if size > LARGE_BYTES:  # several graphs can share a file of weights, and it has no limit of 2 GB
        ir.save(model, path, external_data=path.name + WEIGHTS_SUFFIX)
    else:
        ir.save(ir.external_data.load_to_model(model), path)


def constant(graph: ir.Graph, name: str, array: np.ndarray) -> ir.Value:
    if name not in graph.initializers:
        tensor = ir.tensor(array, name=name)
        graph.register_initializer(
            ir.Value(
                name=name, type=ir.TensorType(tensor.dtype), shape=ir.Shape(array.shape), const_value=tensor
            )
        )
    return graph.initializers[name]


def apply(
    graph: ir.Graph, op: str, inputs: Iterable[ir.Value | None], domain: str = "", **attributes: Any
) -> ir.Value:
    """The node goes at the end. Saving puts it in its place."""
    node = ir.node(op, list(inputs), attributes, domain=domain)
    graph.append(node)
    return node.outputs[0]


def reshaped(graph: ir.Graph, value: ir.Value, *shape: int) -> ir.Value:
    return apply(graph, "Reshape", [value, constant(graph, f"shape{list(shape)}", np.array(shape, np.int64))])


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def weights_of(value: ir.Value) -> np.ndarray | None:
    return None if value.const_value is None else value.const_value.numpy()


def frame_shape(maps: ir.Value) -> list[int]:
    """The (C, H, W) of (frames, C, H, W)."""
    assert maps.shape is not None
    return [size for size in maps.shape[1:] if isinstance(size, int)]


def fed_by(graph: ir.Graph, sources: Iterable[ir.Value], through_shapes: bool = False) -> set[ir.Value]:
    """The values that are computed from these. By default, reading only their shapes does not count."""
    found = set(sources)
    for node in graph:
        if (through_shapes or node.op_type != "Shape") and found.intersection(operands(node)):
            found.update(node.outputs)
    return found

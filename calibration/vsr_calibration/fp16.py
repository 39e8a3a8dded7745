"""FP16 for convolutions and matrix products, and whatever follows them that cannot overflow.

Norms, softmaxes, the residual stream and all inputs and outputs stay float32.
"""

import numpy as np
import onnx_ir as ir

from vsr_calibration.graph_edits import apply, constant, operands, weights_of
from vsr_calibration.layers import Layers
from vsr_calibration.ranges import Ranges

_HALF, _FULL = ir.DataType.FLOAT16, ir.DataType.FLOAT
_HEAVY = {"Conv", "MatMul", "Gemm"}
_HARMLESS = {
    "Add",
    "Mul",
    "Relu",
    "Clip",
    "Sigmoid",
    "MaxPool",
    "Reshape",
    "Transpose",
    "Split",
    "Squeeze",
    "Unsqueeze",
}
# A quarter of FP16's greatest number, which leaves room for other clips and users.
_SAFE = 16_000


def to_fp16(graph: ir.Graph, ranges: Ranges, kept: set[str | None]) -> None:
    """`kept` names the layers to leave in float32."""
    layers, halved = Layers(graph), set[ir.Value]()
    casts: dict[tuple[ir.Value, ir.DataType], ir.Value] = {}

    def as_type(value: ir.Value, kind: ir.DataType) -> ir.Value:
        if (value in halved) == (kind == _HALF):
            return value
        if (weights := weights_of(value)) is not None:
            return constant(graph, f"{value.name}.fp16", weights.astype(np.float16))
        if (value, kind) not in casts:
            casts[value, kind] = apply(graph, "Cast", [value], to=int(kind))
            casts[value, kind].dtype, casts[value, kind].shape = kind, value.shape
        return casts[value, kind]

    for node in list(graph):
        floats = {i: v for i, v in enumerate(node.inputs) if v is not None and v.dtype in (_FULL, _HALF)}
        flowing = [value for value in floats.values() if value in layers.data]
        if node.op_type in _HEAVY:
            wanted = node.outputs[0] in layers.learned
        else:
            wanted = node.op_type in _HARMLESS and bool(flowing) and halved.issuperset(flowing)
        half = (
            wanted
            and node.name not in kept
            and _is_safe(node, ranges)
            and not node.outputs[0].is_graph_output()
        )
        for index, value in floats.items():
            node.replace_input_with(index, as_type(value, _HALF if half else _FULL))
        if half:
            halved.update(node.outputs)
            for value in node.outputs:
                value.dtype = _HALF


def _is_safe(node: ir.Node, ranges: Ranges) -> bool:
    for value in (*operands(node), *node.outputs):
        weights = weights_of(value)
        if weights is not None and weights.dtype == np.float32 and np.abs(weights).max(initial=0) >= _SAFE:
            return False
        if value.name in ranges and not ranges[value.name].peak.max() < _SAFE:
            return False
    return True


def store_tables_in_fp16(graph: ir.Graph) -> None:
    """Embeddings and position tables are large, and only a few rows of them are ever computed with."""
    for node in list(graph):
        table = operands(node)[0] if node.op_type == "Gather" else None
        weights = None if table is None else weights_of(table)
        if table is None or weights is None or weights.dtype != np.float32 or np.abs(weights).max() >= _SAFE:
            continue
        half = constant(graph, f"{table.name}.fp16", weights.astype(np.float16))
        rows = apply(graph, "Gather", [half, operands(node)[1]], axis=node.attributes.get_int("axis", 0))
        ir.convenience.replace_all_uses_with(node.outputs[0], apply(graph, "Cast", [rows], to=int(_FULL)))

"""Winograd convolution (Lavin and Gray) in plain matrix products, for float32 on a processor.

On the small, deep maps of a ResNet's later stages it takes a third of the multiplications or fewer.
"""

import numpy as np
import onnx_ir as ir

from vsr_calibration.graph_edits import apply, constant, frame_shape, operands, reshaped, weights_of
from vsr_calibration.layers import Layers
from vsr_runtime.arrays import Floats

_TAPS = 3
# Larger tiles would save more, and round worse.
_TILES = (2, 3, 4)
_INTERPOLATION_POINTS = (0, 1, -1, 0.5, -2)
# With fewer channels, the transforms cost as much as they save.
_FEWEST_CHANNELS = 128


def to_winograd(graph: ir.Graph) -> None:
    """The kernels are transformed by constant folding as a session starts, so no weights are stored twice."""
    for node in filter(_is_suited, Layers(graph).convolutions):
        ir.convenience.replace_all_uses_with(node.outputs[0], _convolution(graph, node))


def _is_suited(node: ir.Node) -> bool:
    weights = weights_of(operands(node)[1])
    return (
        weights is not None
        and weights.dtype == np.float32
        and weights.shape[1] >= _FEWEST_CHANNELS
        and weights.shape[2:] == (_TAPS, _TAPS)
        and set(node.attributes["strides"].as_ints()) == set(node.attributes["pads"].as_ints()) == {1}
    )


def _convolution(graph: ir.Graph, node: ir.Node) -> ir.Value:
    """With maps as (H, W, frames, C), every step is a product from the left and nothing is transposed."""
    data, kernel, *bias = operands(node)
    channels, height, width = frame_shape(data)
    filters = frame_shape(node.outputs[0])[0]
    (rows_in, rows_kernel, rows_out), (columns_in, columns_kernel, columns_out) = map(_along, (height, width))
    row_points, column_points = len(rows_kernel), len(columns_kernel)

    def times(name: str, matrix: Floats, value: ir.Value, *shape: int) -> ir.Value:
        left = constant(graph, f"{node.name}.{name}", matrix.astype(np.float32))
        return apply(graph, "MatMul", [left, reshaped(graph, value, *shape)])

    taps = apply(graph, "Transpose", [kernel], perm=[2, 3, 1, 0])
    taps = times("kernel", np.kron(rows_kernel, columns_kernel), taps, _TAPS**2, -1)
    taps = reshaped(graph, taps, row_points, 1, column_points, channels, filters)

    maps = apply(graph, "Transpose", [data], perm=[2, 3, 0, 1])
    maps = times("rows_in", rows_in, maps, height, -1)
    maps = times("columns_in", columns_in, maps, len(rows_in), width, -1)
    maps = reshaped(graph, maps, row_points, len(rows_in) // row_points, column_points, -1, channels)
    maps = apply(graph, "MatMul", [maps, taps])
    maps = times("columns_out", columns_out, maps, len(rows_in), len(columns_in), -1)
    maps = times("rows_out", rows_out, maps, len(rows_in), -1)
    maps = reshaped(graph, maps, height, width, -1, filters)
    maps = apply(graph, "Add", [maps, *bias]) if bias else maps
    result = apply(graph, "Transpose", [maps], perm=[2, 3, 0, 1])
    result.type, result.shape = node.outputs[0].type, node.outputs[0].shape
    return result


def _along(size: int) -> tuple[Floats, Floats, Floats]:
    """One axis's transforms of input, kernel and output, with its zero padding and its tiling built in.

    Their shapes are (points * tiles, size), (points, 3) and (size, points * tiles).
    """
    tile = min(_TILES, key=lambda tile: -(-size // tile) * (tile + _TAPS - 1))
    points, tiles = tile + _TAPS - 1, -(-size // tile)
    to_points = np.linalg.inv(_vandermonde(points, points)).T
    windows = np.stack([np.eye(points, size, index * tile - 1) for index in range(tiles)], axis=1)
    outputs = np.einsum("po,ts->tops", _vandermonde(points, tile), np.eye(tiles))
    return (
        np.tensordot(to_points, windows, 1).reshape(-1, size),
        _vandermonde(points, _TAPS),
        outputs.reshape(tiles * tile, -1)[:size],
    )


def _vandermonde(points: int, terms: int) -> Floats:
    """Evaluates a polynomial at each interpolation point. The last is infinity, as in Toom-Cook."""
    finite = np.vander(_INTERPOLATION_POINTS[: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])

"""Min-max calibration: the range of a graph's values over the runs that it makes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from vsr_calibration.graph_edits import apply, constant, operands, save_model
from vsr_calibration.layers import Layers
from vsr_calibration.winograd import to_winograd
from vsr_runtime.arrays import Floats
from vsr_runtime.inference.backends.cpu import CpuSession


@dataclass(frozen=True)
class Range:
    low: Floats
    high: Floats
    """One number, or one for each output channel of a kernel that a prompt changes."""
    typical: float
    """The mean magnitude. It is measured only for the input of a heavy layer."""

    @property
    def peak(self) -> Floats:
        return np.maximum(-self.low, self.high)


Ranges = dict[str | None, Range]


class Watcher:
    """A session that notes the range of every value that enters or leaves a heavy layer."""

    wants_buckets = False

    def __init__(self, graph: Path, watched_copy: Path) -> None:
        model = ir.load(graph)
        layers, self._outputs = Layers(model.graph), len(model.graph.outputs)
        nodes = [*layers.on_maps, *(n for n in model.graph if n.op_type in ("Conv", "MatMul", "Gemm", "Mul"))]
        values = [v for node in nodes for v in (*operands(node), *node.outputs) if v.const_value is None]
        watched = [value for value in dict.fromkeys(values) if value.dtype == ir.DataType.FLOAT]
        kernels = {operands(node)[1] for node in layers.convolutions}
        heavy_inputs = {operands(node)[0] for node in layers.heavy}
        within_channel = constant(model.graph, "within_channel", np.array([1, 2, 3]))
        for value in watched:
            reduced = [value, within_channel] if value in kernels else [value]
            bounds = [apply(model.graph, op, reduced, keepdims=0) for op in ("ReduceMin", "ReduceMax")]
            measured = value if value in heavy_inputs else bounds[1]
            size = apply(model.graph, "ReduceMean", [apply(model.graph, "Abs", [measured])], keepdims=0)
            for result in (*bounds, size):
                result.dtype = ir.DataType.FLOAT
                model.graph.outputs.append(result)
        self._names = [value.name for value in watched]
        to_winograd(model.graph)
        save_model(model, watched_copy)
        self._session, self._runs = CpuSession(watched_copy), 0
        self.input_shapes = self._session.input_shapes
        self.ranges: Ranges = {}

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        results = self._session.run(inputs, prompt)
        notes, self._runs = results[self._outputs :], self._runs + 1
        for name, low, high, size in zip(self._names, notes[::3], notes[1::3], notes[2::3], strict=True):
            old = self.ranges.get(name, Range(low, high, 0.0))
            typical = old.typical + (float(size) - old.typical) / self._runs
            self.ranges[name] = Range(np.minimum(old.low, low), np.maximum(old.high, high), typical)
        return results[: self._outputs]

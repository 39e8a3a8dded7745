"""ONNX Runtime on the processor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.inference.backends.session import Shapes
from vsr_runtime.onnx_session import open_session


def shapes_of(session: Any) -> Shapes:
    return {
        entry.name: tuple(size if isinstance(size, int) else -1 for size in entry.shape)
        for entry in session.get_inputs()
    }


class CpuSession:
    wants_buckets = False

    def __init__(self, graph: Path, simulate_int8: bool = False) -> None:
        self._session = open_session(graph, simulate_int8=simulate_int8)
        self.input_shapes = shapes_of(self._session)
        self.output_names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        feed = {name: inputs[name] if name in inputs else prompt[name] for name in self.input_shapes}
        return list(self._session.run(None, feed))

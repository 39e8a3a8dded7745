"""Compiles a user's prompt into a small graph: the processor's fastest kernels need constant weights."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.inference.backends.cpu import CpuSession, shapes_of
from vsr_runtime.onnx_session import open_session

_MOST_USERS = 8
# Up to this version of ONNX, an input that has a value in the file is a constant.
_IR_VERSION, _FLOAT = 3, 1


class MergingSession:
    """A user's first pass merges their prompt.

    If the slots served the first passes, the same clip would not always give the same numbers.
    """

    wants_buckets = False

    def __init__(self, graph: Path) -> None:
        model = graph.read_bytes()
        self.input_shapes = shapes_of(open_session(model, threads=1, optimised=False))
        self._merged = lru_cache(_MOST_USERS)(lambda constants: CpuSession(model + constants))
        self._latest: tuple[Mapping[str, Floats], CpuSession] | None = None

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        if (latest := self._latest) is None or latest[0] is not prompt:
            own = {name: value for name, value in prompt.items() if name in self.input_shapes}
            latest = self._latest = prompt, self._merged(as_constants(own))
        return latest[1].run(inputs, prompt)


def as_constants(values: Mapping[str, Floats]) -> bytes:
    """To append to a model. Protocol buffers that follow each other are read as one."""
    graph = b"".join(_field(5, _tensor(name, value)) for name, value in values.items())
    return _field(1, _IR_VERSION) + _field(7, graph)


def _tensor(name: str, value: Floats) -> bytes:
    dims = b"".join(_field(1, size) for size in value.shape)
    return dims + _field(2, _FLOAT) + _field(8, name.encode()) + _field(9, value.astype("<f4").tobytes())


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)

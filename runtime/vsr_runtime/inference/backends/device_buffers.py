"""Where a TensorRT plan's inputs and outputs lie, and the tensors that stay on the device between runs."""

import math
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from vsr_runtime.inference.backends.cuda import DeviceMemory, Gpu, PinnedMemory, Stream
from vsr_runtime.inference.backends.session import Shapes

_ALIGNMENT = 256


def _bytes_of(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return math.prod(shape) * dtype.itemsize


@dataclass(frozen=True, eq=False)
class DeviceTensor:
    memory: DeviceMemory
    shape: tuple[int, ...]
    dtype: np.dtype


class TensorPool:
    """A caching allocator by size, since cudaMalloc and cudaFree stall the GPU.

    All work is on one stream, so whatever still reads the old tensor comes before what writes the new.
    """

    def __init__(self, gpu: Gpu, stream: Stream) -> None:
        self._gpu, self._stream = gpu, stream
        self._spare: defaultdict[int, list[DeviceMemory]] = defaultdict(list)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceTensor:
        size = _bytes_of(shape, dtype)
        spare = self._spare[size]
        tensor = DeviceTensor(spare.pop() if spare else DeviceMemory(self._gpu, size), shape, dtype)
        weakref.finalize(tensor, spare.append, tensor.memory).atexit = False
        return tensor

    def gather(self, parts: Sequence[tuple[DeviceTensor, np.ndarray]], size: int) -> DeviceTensor:
        """As `GpuSession.gather`, with one copy for each run of consecutive tokens."""
        (layers, heads, _, width), dtype = parts[0][0].shape, parts[0][0].dtype
        result, token = self.empty((layers, heads, size, width), dtype), width * dtype.itemsize
        self._stream.zero(result.memory)
        to = result.memory.address
        for tensor, chosen in parts:
            for run in np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1):
                source, pitch = tensor.memory.address + int(run[0]) * token, tensor.shape[2] * token
                self._stream.copy_rows(to, size * token, source, pitch, len(run) * token, layers * heads)
                to += len(run) * token
        return result


class Buffer:
    """One input's or output's memory. Runs take turns, so every bucket uses it, and the largest sizes it."""

    def __init__(self, gpu: Gpu, stream: Stream, dtype: np.dtype) -> None:
        self._gpu, self._stream, self._dtype = gpu, stream, dtype
        self.memory, self._pinned = DeviceMemory(gpu, 0), PinnedMemory(gpu, 0)
        self._source: object = None

    def reserve(self, shape: tuple[int, ...]) -> None:
        """Growing changes the address."""
        if (size := _bytes_of(shape, self._dtype)) > self.memory.size:
            self.forget()
            self.memory = DeviceMemory(self._gpu, 0)  # so that the old and the new need not both fit
            self.memory = DeviceMemory(self._gpu, size)

    def forget(self) -> None:
        self._source = None

    def fill(self, value: np.ndarray | DeviceTensor) -> None:
        """Copies nothing if this is the array that was copied last."""
        if value is self._source:
            return
        self.forget()
        if isinstance(value, DeviceTensor):
            self._stream.copy(self.memory, value.memory, value.memory.size)
        else:
            staged = self._staging(value.shape)
            np.copyto(staged, value)
            self._stream.upload(self.memory, self._pinned, staged.nbytes)
            self._source = value

    def download(self, shape: tuple[int, ...]) -> np.ndarray:
        """A view of pinned memory, valid from the stream's next wait until the next run."""
        staged = self._staging(shape)
        self._stream.download(self._pinned, self.memory, staged.nbytes)
        return staged

    def keep(self, shape: tuple[int, ...], pool: TensorPool) -> DeviceTensor:
        tensor = pool.empty(shape, self._dtype)
        self._stream.copy(tensor.memory, self.memory, tensor.memory.size)
        return tensor

    def _staging(self, shape: tuple[int, ...]) -> np.ndarray:
        """Only what crosses to or from the host gets pinned memory, which a Jetson takes from the GPU's."""
        if (size := _bytes_of(shape, self._dtype)) > self._pinned.size:
            self._pinned = PinnedMemory(self._gpu, size)
        return self._pinned.array(shape, self._dtype)


class PromptBuffer:
    """Every slot in one block, so that changing user is one copy."""

    def __init__(self, gpu: Gpu, stream: Stream, shapes: Shapes, types: Mapping[str, np.dtype]) -> None:
        sizes = (math.ceil(_bytes_of(shapes[name], types[name]) / _ALIGNMENT) * _ALIGNMENT for name in shapes)
        *offsets, size = accumulate(sizes, initial=0)
        starts = dict(zip(shapes, offsets, strict=True))
        self._stream, self._memory, self._pinned = stream, DeviceMemory(gpu, size), PinnedMemory(gpu, size)
        self._arrays = {
            name: self._pinned.array(shapes[name], types[name], at) for name, at in starts.items()
        }
        self.addresses = {name: self._memory.address + at for name, at in starts.items()}
        self._source: object = None

    def forget(self) -> None:
        self._source = None

    def fill(self, prompt: Mapping[str, np.ndarray]) -> None:
        """Copies nothing if this is the prompt that was copied last."""
        if prompt is not self._source:
            self.forget()
            for name, array in self._arrays.items():
                np.copyto(array, prompt[name])
            self._stream.upload(self._memory, self._pinned, self._memory.size)
            self._source = prompt

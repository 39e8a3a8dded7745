"""The few calls of cuda-python that TensorRT needs, with every failure as an error."""

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vsr_runtime.errors import BackendError

_REMEDIES = {
    "cudaErrorInsufficientDriver": "The NVIDIA driver is missing, or too old. Run `vsr-sdk doctor`.",
    "cudaErrorNoDevice": "There is no NVIDIA GPU, or CUDA_VISIBLE_DEVICES hides it.",
    "cudaErrorMemoryAllocation": "The GPU's memory is full. Read shorter clips, or export in fp16.",
}


class CudaError(BackendError):
    pass


def open_gpu() -> "Gpu":
    try:
        from cuda.bindings import runtime
    except ImportError as error:
        raise BackendError(
            "TensorRT needs cuda-python, which is not installed. Run `vsr-sdk doctor`."
        ) from error
    return Gpu(runtime)


class Gpu:
    """The first visible device."""

    def __init__(self, runtime: Any) -> None:
        self.runtime = runtime
        self.call("cudaGetDeviceCount")
        facts = self.call("cudaGetDeviceProperties", 0)
        self.capability: int = 10 * facts.major + facts.minor
        self.name = f"{facts.name.decode().rstrip(chr(0))} (sm_{self.capability})"

    def call(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self.runtime, function)(*arguments)
        except RuntimeError as error:  # it could not load a library
            raise CudaError(f"CUDA cannot start ({error}). Run `vsr-sdk doctor`.") from error
        if status != self.runtime.cudaError_t.cudaSuccess:
            self.runtime.cudaGetLastError()  # clears it, so that the next call does not report it again
            raise CudaError(
                f"{function} gave {status.name}. {_REMEDIES.get(status.name, 'Run `vsr-sdk doctor`.')}"
            )
        return results[0] if results else None

    def owned(self, owner: object, release: str, handle: Any) -> Any:
        """The handle, which is released when its owner goes."""
        weakref.finalize(owner, getattr(self.runtime, release), handle).atexit = False
        return handle


class DeviceMemory:
    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size, self.address = size, int(gpu.owned(self, "cudaFree", gpu.call("cudaMalloc", max(size, 1))))


class PinnedMemory:
    """Host memory that a stream can copy without waiting."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size, self.address = size, int(gpu.call("cudaMallocHost", max(size, 1)))
        memory = (ctypes.c_uint8 * size).from_address(self.address)
        gpu.owned(memory, "cudaFreeHost", self.address)
        self._bytes = np.ctypeslib.as_array(memory)

    def array(self, shape: tuple[int, ...], dtype: np.dtype, start: int = 0) -> np.ndarray:
        return np.ndarray(shape, dtype, self._bytes, start)


class Stream:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._kinds = gpu, gpu.runtime.cudaMemcpyKind
        stream = gpu.call("cudaStreamCreateWithFlags", gpu.runtime.cudaStreamNonBlocking)
        self.handle = gpu.owned(self, "cudaStreamDestroy", stream)

    def upload(self, to: DeviceMemory, source: PinnedMemory, size: int) -> None:
        self._copy(to.address, source.address, size, self._kinds.cudaMemcpyHostToDevice)

    def download(self, to: PinnedMemory, source: DeviceMemory, size: int) -> None:
        self._copy(to.address, source.address, size, self._kinds.cudaMemcpyDeviceToHost)

    def copy(self, to: DeviceMemory, source: DeviceMemory, size: int) -> None:
        self._copy(to.address, source.address, size, self._kinds.cudaMemcpyDeviceToDevice)

    def copy_rows(self, to: int, to_pitch: int, source: int, source_pitch: int, size: int, rows: int) -> None:
        """Within the device, `size` bytes of each row. A pitch is the distance between two rows."""
        kind = self._kinds.cudaMemcpyDeviceToDevice
        self._gpu.call("cudaMemcpy2DAsync", to, to_pitch, source, source_pitch, size, rows, kind, self.handle)

    def zero(self, memory: DeviceMemory) -> None:
        self._gpu.call("cudaMemsetAsync", memory.address, 0, memory.size, self.handle)

    def wait(self) -> None:
        self._gpu.call("cudaStreamSynchronize", self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Stream capture: records `enqueue`'s work as a CUDA graph, and returns its launcher."""
        gpu = self._gpu
        # Thread-local, so that other threads may go on using CUDA meanwhile.
        mode = gpu.runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        gpu.call("cudaStreamBeginCapture", self.handle, mode)
        recorded = None
        try:
            try:
                enqueue()
            finally:
                recorded = gpu.call("cudaStreamEndCapture", self.handle)
            graph = gpu.call("cudaGraphInstantiate", recorded, 0)
            launch = partial(gpu.call, "cudaGraphLaunch", graph, self.handle)
            gpu.owned(launch, "cudaGraphExecDestroy", graph)
            return launch
        finally:
            if recorded is not None:
                gpu.call("cudaGraphDestroy", recorded)

    def _copy(self, to: int, source: int, size: int, kind: Any) -> None:
        if size:
            self._gpu.call("cudaMemcpyAsync", to, source, size, kind, self.handle)

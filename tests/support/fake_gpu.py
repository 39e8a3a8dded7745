"""CUDA and TensorRT as far as a CPU can play them.

Work waits on a stream until it is synchronised, new memory holds rubbish, and a freed address is a fault.
"""

import ctypes
from collections import Counter
from enum import IntEnum
from types import SimpleNamespace

import numpy as np

from fake_tensorrt import ALIGNMENT, FakeTensorRt
from vsr_runtime.inference.backends import driver, onnx_cuda, tensorrt_backend, tensorrt_library
from vsr_runtime.inference.backends.cuda import Gpu
from vsr_runtime.onnx_session import open_session

Status = IntEnum(
    "Status",
    "cudaSuccess cudaErrorNoDevice cudaErrorInsufficientDriver cudaErrorMemoryAllocation "
    "cudaErrorIllegalAddress cudaErrorStreamCaptureInvalidated",
    start=0,
)


class FakeCuda:
    cudaError_t, cudaStreamNonBlocking = Status, 1
    cudaMemcpyKind = SimpleNamespace(
        cudaMemcpyHostToDevice=("device", "pinned"),
        cudaMemcpyDeviceToHost=("pinned", "device"),
        cudaMemcpyDeviceToDevice=("device", "device"),
    )
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)

    def __init__(self):
        self.name, self.calls, self.failures, self.uploads = b"Test GPU", Counter(), {}, []
        self.blocks, self.streams, self._recordings, self.downloads = {}, {}, {}, []

    def __getattr__(self, function):
        work = object.__getattribute__(self, f"_{function}")

        def call(*arguments):
            self.calls[function] += 1
            if function in self.failures:
                self._recordings.clear()
                return self.failures[function], None
            return Status.cudaSuccess, work(*arguments)

        return call

    def memory(self, address, size, kind="device"):
        inside = (start <= address and address + size <= start + len(block) and kind == own
                  for start, (block, own) in list(self.blocks.items()))  # fmt: skip
        assert any(inside), f"no {kind} memory there"
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def enqueue(self, stream, work):
        self._recordings.get(stream, self.streams[stream]).append(work)

    def _allocate(self, size, kind):
        block = np.full(size + ALIGNMENT, 0xFF, np.uint8)
        block = block[-block.ctypes.data % ALIGNMENT :][:size]
        self.blocks[block.ctypes.data] = block, kind
        return block.ctypes.data

    def _cudaMalloc(self, size):
        return self._allocate(size, "device")

    def _cudaMallocHost(self, size):
        return self._allocate(size, "pinned")

    def _cudaFree(self, address):
        del self.blocks[address]

    _cudaFreeHost = _cudaFree

    def _cudaGetDeviceProperties(self, index):
        return SimpleNamespace(name=self.name, major=8, minor=7)

    def _cudaStreamCreateWithFlags(self, flags):
        self.streams[len(self.streams) + 1] = []
        return len(self.streams)

    def _cudaMemcpyAsync(self, to, source, size, kind, stream):
        self.uploads += [size] * (kind[1] == "pinned")
        self.downloads += [size] * (kind[0] == "pinned")
        self.enqueue(stream, lambda: self._copy(to, source, size, kind))

    def _cudaMemcpy2DAsync(self, to, to_pitch, source, source_pitch, size, rows, kind, stream):
        assert 0 < size <= min(to_pitch, source_pitch)
        starts = [(to + row * to_pitch, source + row * source_pitch) for row in range(rows)]
        self.enqueue(stream, lambda: [self._copy(*start, size, kind) for start in starts])

    def _cudaMemsetAsync(self, address, value, size, stream):
        self.enqueue(stream, lambda: self.memory(address, size).fill(value))

    def _copy(self, to, source, size, kind):
        np.copyto(self.memory(to, size, kind[0]), self.memory(source, size, kind[1]))

    def _cudaStreamSynchronize(self, stream):
        assert stream not in self._recordings
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def _cudaStreamBeginCapture(self, stream, mode):
        self._recordings[stream] = []

    def _cudaStreamEndCapture(self, stream):
        return self._recordings.pop(stream)

    def _cudaGraphInstantiate(self, recording, flags):
        return list(recording)

    def _cudaGraphLaunch(self, graph, stream):
        self.streams[stream] += graph

    def _nothing(self, *_):
        pass

    _cudaGetDeviceCount = _cudaGetLastError = _cudaStreamDestroy = _nothing
    _cudaGraphDestroy = _cudaGraphExecDestroy = _nothing


class FakeDriver:
    """libcuda, as ctypes shows it."""

    def __init__(self, cuda, version=12060):
        self.cuda, self.version = cuda, version

    def cuDriverGetVersion(self, version):
        version[0] = self.version
        return 0

    def cuInit(self, flags):
        return self.cuda.cudaGetDeviceCount()[0]

    def cuDeviceGet(self, device, index):
        return 0

    def cuDeviceGetName(self, name, size, device):
        name.value = self.cuda.name

    def cuDeviceGetAttribute(self, number, attribute, device):
        number[0] = {75: 8, 76: 7}[attribute]


def install_fake_driver(monkeypatch, cuda=None, version=12060):
    """A GPU, and no package that could use it."""
    library = FakeDriver(cuda or FakeCuda(), version)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(driver, "_library", lambda: library)
    monkeypatch.setattr(tensorrt_library, "installed_modules", list)
    monkeypatch.setattr(onnx_cuda, "is_installed", lambda: False)


def install_fake_tensorrt(monkeypatch, cache):
    api = FakeTensorRt(FakeCuda())
    install_fake_driver(monkeypatch, api.cuda)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setattr(tensorrt_library, "installed_modules", lambda: ["tensorrt"])
    monkeypatch.setattr(tensorrt_library, "_open", lambda _: tensorrt_library.TensorRt(api, False, None))
    monkeypatch.setattr(tensorrt_backend, "open_gpu", lambda: Gpu(api.cuda))
    return api


def install_fake_cuda_provider(monkeypatch):
    """After a driver. The CPU provider answers to CUDA's name, and the list gets each session's options."""
    options = []

    def open_as_cuda(graph, name_and_options):
        session = open_session(graph, simulate_int8=True)
        session.get_providers = lambda: [name_and_options[0]]
        options.append(name_and_options[1])
        return session

    monkeypatch.setattr(onnx_cuda, "is_installed", lambda: True)
    monkeypatch.setattr(onnx_cuda, "open_session", open_as_cuda)
    monkeypatch.setattr(onnx_cuda, "DEVICE", "cpu")
    return options

"""CUDA and TensorRT as far as a CPU can play them.

Work waits on a stream until it is synchronised, new memory holds rubbish, and a freed address is a fault.
A plan is the graph's path, and ONNX Runtime does its arithmetic.
"""

import ctypes
import math
from collections import Counter
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from vsr_runtime.inference.backends import tensorrt_backend, tensorrt_library
from vsr_runtime.inference.backends.cpu import shapes_of
from vsr_runtime.inference.backends.cuda import Gpu
from vsr_runtime.onnx_session import open_session

Status = IntEnum(
    "Status",
    "cudaSuccess cudaErrorNoDevice cudaErrorMemoryAllocation cudaErrorIllegalAddress "
    "cudaErrorStreamCaptureInvalidated",
    start=0,
)
_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int32)": np.int32}


class FakeCuda:
    cudaError_t, cudaStreamNonBlocking = Status, 1
    cudaMemcpyKind = SimpleNamespace(cudaMemcpyHostToDevice="up", cudaMemcpyDeviceToHost="down")
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)

    def __init__(self):
        self.name, self.calls, self.failures, self.uploads = b"Test GPU", Counter(), {}, []
        self.blocks, self.streams, self._recordings = {}, {}, {}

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
                  for start, (block, own) in self.blocks.items())  # fmt: skip
        assert any(inside), f"no {kind} memory there"
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def enqueue(self, stream, work):
        self._recordings.get(stream, self.streams[stream]).append(work)

    def _allocate(self, size, kind):
        block = np.full(size, 0xFF, np.uint8)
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

    def _cudaDriverGetVersion(self):
        return 12060

    def _cudaStreamCreateWithFlags(self, flags):
        self.streams[len(self.streams) + 1] = []
        return len(self.streams)

    def _cudaMemcpyAsync(self, to, source, size, kind, stream):
        sides = ("device", "pinned") if kind == "up" else ("pinned", "device")
        self.uploads += [size] * (kind == "up")
        self.enqueue(
            stream, lambda: np.copyto(self.memory(to, size, sides[0]), self.memory(source, size, sides[1]))
        )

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


class FakeTensorRt:
    __version__ = "10.3.0"
    NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    TensorIOMode = SimpleNamespace(INPUT="input")
    ExecutionContextAllocationStrategy = SimpleNamespace(USER_MANAGED="user")

    def __init__(self, cuda):
        self.cuda, self.builds, self.enqueued, self.contexts = cuda, [], 0, 0
        self.miscompute, self.stale = lambda output: output, 0

    def Builder(self, logger):
        return _Builder(self)

    def OnnxParser(self, network, logger):
        return network

    def Runtime(self, logger):
        return self

    def deserialize_cuda_engine(self, plan):
        self.stale -= 1
        return None if self.stale >= 0 else _Engine(self, plan.decode())

    def nptype(self, kind):
        return kind


class _Builder:
    """It also stands for the network, the parser, the settings and the timing cache."""

    num_inputs = 0

    def __init__(self, api):
        self._api = api

    def _itself(self, *_):
        return self

    create_network = create_builder_config = create_optimization_profile = _itself
    add_optimization_profile = set_timing_cache = get_timing_cache = get_input = _itself

    def parse_from_file(self, path):
        self._path = path
        return True

    def create_timing_cache(self, timings):
        self._timings = timings
        return self

    def build_serialized_network(self, network, config):
        self._api.builds.append(self._timings)
        return self._path.encode()

    def serialize(self):
        return b"timings"


class _Engine:
    def __init__(self, api, path):
        self.api, self.session = api, open_session(Path(path))
        self.shapes = shapes_of(self.session)
        entries = [*self.session.get_inputs(), *self.session.get_outputs()]
        self.types = {entry.name: np.dtype(_TYPES[entry.type]) for entry in entries}
        self.num_io_tensors = len(entries)
        self.get_tensor_dtype, self.get_tensor_shape = self.types.get, self.shapes.get

    def get_tensor_name(self, index):
        return list(self.types)[index]

    def get_tensor_mode(self, name):
        return "input" if name in self.shapes else "output"

    def create_execution_context(self, strategy):
        self.api.contexts += 1
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses = engine, dict(engine.shapes), {}

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return True

    def update_device_memory_size_for_shapes(self):
        return sum(map(math.prod, self._shapes.values()))

    def set_device_memory(self, address, size):
        self._scratch = address, self.update_device_memory_size_for_shapes()

    def get_tensor_shape(self, name):
        if name not in self._shapes:
            ones = {one: np.ones(shape, self._engine.types[one]) for one, shape in self._shapes.items()}
            self._shapes |= {one: result.shape for one, result in self._run(ones).items()}
        return self._shapes[name]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return address % 8 == 0

    def execute_async_v3(self, stream):
        self._engine.api.enqueued += 1
        self._engine.api.cuda.enqueue(stream, self._execute)
        return True

    def _execute(self):
        self._engine.api.cuda.memory(*self._scratch)
        for name, result in self._run({name: self._tensor(name) for name in self._engine.shapes}).items():
            self._tensor(name)[...] = self._engine.api.miscompute(result)

    def _run(self, inputs):
        names = [entry.name for entry in self._engine.session.get_outputs()]
        return dict(zip(names, self._engine.session.run(None, inputs), strict=True))

    def _tensor(self, name):
        shape, kind = self._shapes[name], self._engine.types[name]
        memory = self._engine.api.cuda.memory(self._addresses[name], math.prod(shape) * kind.itemsize)
        return memory.view(kind).reshape(shape)


def install_fake_tensorrt(monkeypatch, cache):
    api = FakeTensorRt(FakeCuda())
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setattr(tensorrt_library, "installed_modules", lambda: ["tensorrt"])
    monkeypatch.setattr(tensorrt_library, "_open", lambda _: tensorrt_library.TensorRt(api, False, None))
    monkeypatch.setattr(tensorrt_backend, "open_gpu", lambda: Gpu(api.cuda))
    return api

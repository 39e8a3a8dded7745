"""TensorRT on the simulated device.

A plan is the graph's path with what the builder was told, and ONNX Runtime does its arithmetic. A context
takes only shapes within the plan's profile, and reads and writes memory as the plan's types.
"""

import json
import math
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from vsr_runtime.inference.backends.cpu import shapes_of
from vsr_runtime.onnx_session import open_session

DataType = Enum("DataType", {"FLOAT": "float", "HALF": "float16", "UINT8": "uint8", "INT32": "int32"})
_NUMPY = dict(zip(DataType, (np.float32, np.float16, np.uint8, np.int32), strict=True))
ALIGNMENT = 256


class FakeTensorRt:
    __version__ = "10.3.0"
    NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    BuilderFlag = SimpleNamespace(TF32="tf32")
    TensorIOMode = SimpleNamespace(INPUT="input")
    ExecutionContextAllocationStrategy = SimpleNamespace(USER_MANAGED="user")
    nptype = staticmethod(_NUMPY.__getitem__)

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
        return None if self.stale >= 0 else _Engine(self, **json.loads(plan))


class _Builder:
    """It also stands for the network, the parser, the settings, the profile and the timing cache."""

    num_layers = 0

    def __init__(self, api):
        self._api, self._flags, self._ranges, self._profile = api, {"tf32"}, {}, {}
        self.clear_flag = self._flags.discard

    def _itself(self, *_):
        return self

    create_builder_config = create_optimization_profile = set_timing_cache = get_timing_cache = _itself

    def create_network(self, flags):
        assert flags == 1 << self._api.NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return self

    def parse_from_file(self, path):
        self._path, self._shapes = path, shapes_of(open_session(Path(path)))
        inputs = [SimpleNamespace(name=name, shape=shape) for name, shape in self._shapes.items()]
        self.num_inputs, self.get_input = len(inputs), inputs.__getitem__
        return True

    def set_shape(self, name, least, usual, most):
        assert np.all(np.diff([least, usual, most], axis=0) >= 0)
        self._ranges[name] = least, most

    def add_optimization_profile(self, profile):
        self._profile = dict(self._ranges)

    def create_timing_cache(self, timings):
        self._timings = timings
        return self

    def build_serialized_network(self, network, config):
        self._api.builds.append(self._timings)
        profile = {name: self._profile.get(name, (shape, shape)) for name, shape in self._shapes.items()}
        for name, bounds in profile.items():
            for bound in bounds:
                if min(bound) < 0 or any(
                    own not in (-1, size) for own, size in zip(self._shapes[name], bound, strict=True)
                ):
                    return None
        return json.dumps({"path": self._path, "profile": profile, "tf32": "tf32" in self._flags}).encode()

    def serialize(self):
        return b"timings"


def _as_tf32(array):
    """Ten bits of each float32's mantissa."""
    return (array.view(np.uint32) & 0xFFFFE000).view(np.float32) if array.dtype == np.float32 else array


class _Engine:
    def __init__(self, api, path, profile, tf32):
        self.api, self.profile, self.tf32 = api, profile, tf32
        self.session = open_session(Path(path), simulate_int8=True)
        self.shapes = shapes_of(self.session)
        entries = [*self.session.get_inputs(), *self.session.get_outputs()]
        self.types = {entry.name: DataType(entry.type[len("tensor(") : -1]) for entry in entries}
        self.num_io_tensors = len(entries)
        self.get_tensor_dtype, self.get_tensor_shape = self.types.get, self.shapes.get

    def get_tensor_name(self, index):
        return list(self.types)[index]

    def get_tensor_mode(self, name):
        return "input" if name in self.shapes else "output"

    def create_execution_context(self, strategy):
        self.api.contexts += 1
        return _Context(self)

    def run(self, inputs):
        names = [entry.name for entry in self.session.get_outputs()]
        results = self.session.run(None, inputs)
        return dict(zip(names, map(_as_tf32, results) if self.tf32 else results, strict=True))


class _Context:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses, self._scratch = engine, dict(engine.shapes), {}, (0, 0)

    def set_input_shape(self, name, shape):
        least, most = self._engine.profile[name]
        if len(shape) != len(least) or np.any(np.diff([least, shape, most], axis=0) < 0):
            return False
        self._shapes[name] = shape
        return True

    def update_device_memory_size_for_shapes(self):
        return sum(math.prod(self._shapes[name]) for name in self._engine.shapes)

    def set_device_memory(self, address, size):
        self._scratch = address, size

    def get_tensor_shape(self, name):
        if name not in self._shapes:
            types = self._engine.types
            ones = {one: np.ones(shape, _NUMPY[types[one]]) for one, shape in self._shapes.items()}
            self._shapes |= {one: result.shape for one, result in self._engine.run(ones).items()}
        return self._shapes[name]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return name in self._engine.types and address % ALIGNMENT == 0

    def execute_async_v3(self, stream):
        """What is queued or recorded keeps the addresses of this moment."""
        scratch, addresses, api = self._scratch, dict(self._addresses), self._engine.api
        if (
            addresses.keys() != self._engine.types.keys()
            or scratch[1] < self.update_device_memory_size_for_shapes()
        ):
            return False
        api.enqueued += 1
        api.cuda.enqueue(stream, lambda: self._execute(scratch, addresses))
        return True

    def _execute(self, scratch, addresses):
        self._engine.api.cuda.memory(*scratch)
        inputs = {name: self._tensor(name, addresses[name]) for name in self._engine.shapes}
        for name, result in self._engine.run(inputs).items():
            self._tensor(name, addresses[name])[...] = self._engine.api.miscompute(result)

    def _tensor(self, name, address):
        shape, kind = self._shapes[name], np.dtype(_NUMPY[self._engine.types[name]])
        return (
            self._engine.api.cuda.memory(address, math.prod(shape) * kind.itemsize).view(kind).reshape(shape)
        )

"""Runs a TensorRT plan: a CUDA graph for each bucket of shapes, around one prompt in device memory."""

import math
import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import CLIP_INPUTS
from vsr_runtime.inference.backends.cuda import CudaGraph, DeviceMemory, Gpu, MirroredMemory, Stream
from vsr_runtime.inference.backends.plan_cache import PlanCache
from vsr_runtime.inference.backends.session import Shapes
from vsr_runtime.inference.backends.tensorrt_library import TensorRt

_ALIGNMENT = 256
_MOST_BUCKETS = 96


class _Tensors:
    """Named arrays in one block of mirrored memory, so that one copy moves them all."""

    def __init__(self, gpu: Gpu, shapes: Shapes, types: Mapping[str, np.dtype]) -> None:
        sizes = {name: math.prod(shape) * types[name].itemsize for name, shape in shapes.items()}
        ends = np.cumsum([0, *(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes.values())]).tolist()
        self.memory = MirroredMemory(gpu, ends[-1])
        self._source: object = None
        self.addresses = {
            name: self.memory.address + start for name, start in zip(shapes, ends, strict=False)
        }
        self.arrays = {
            name: self.memory.host[start : start + sizes[name]].view(types[name]).reshape(shapes[name])
            for name, start in zip(shapes, ends, strict=False)
        }

    def forget(self) -> None:
        self._source = None

    def fill(self, values: Mapping[str, np.ndarray], source: object, stream: Stream) -> None:
        """Copies nothing if `source` is the one that was copied last."""
        if source is not self._source:
            self.forget()
            for name, array in self.arrays.items():
                array[...] = values[name]
            stream.upload(self.memory)
            self._source = source


class _Bucket:
    """A CUDA graph fixes shapes and addresses, so each set of shapes has its own context and buffers."""

    def __init__(self, context: Any, inputs: dict[str, _Tensors], outputs: _Tensors) -> None:
        self.context, self.inputs, self.outputs = context, inputs, outputs
        self.graph: CudaGraph | None = None


class TensorRtSession:
    wants_buckets = True

    def __init__(self, library: TensorRt, gpu: Gpu, cache: PlanCache) -> None:
        self._library, self._gpu, self._cache = library, gpu, cache
        self._runtime, had_plan = library.api.Runtime(library.logger), cache.path is not None
        self._engine = self._runtime.deserialize_cuda_engine(cache.plan())
        if self._engine is None and had_plan:  # whole, and stale in some way that its name does not show
            self._engine = self._runtime.deserialize_cuda_engine(cache.plan(rebuild=True))
        if self._engine is None:
            raise library.failure(f"cannot run its plan on the {gpu.name}")
        engine, api = self._engine, library.api
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == api.TensorIOMode.INPUT]
        self._outputs = [name for name in names if name not in inputs]
        self._types = {name: np.dtype(api.nptype(engine.get_tensor_dtype(name))) for name in names}
        self.input_shapes = {name: tuple(engine.get_tensor_shape(name)) for name in inputs}
        slots = {name: self.input_shapes[name] for name in inputs if name not in CLIP_INPUTS}
        self._prompt, self._stream = _Tensors(gpu, slots, self._types), Stream(gpu)
        self._scratch: DeviceMemory | None = None
        self._buckets: OrderedDict[tuple[tuple[int, ...], ...], _Bucket] = OrderedDict()
        self._kernels: Any = None
        self._lock, self._settings = threading.Lock(), self._context_settings()

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        with self._lock:
            try:
                return self._run(inputs, prompt)
            except BackendError:
                # Nothing is known of what reached the device, so nothing there is trusted again.
                self._buckets.clear()
                self._prompt.forget()
                raise

    def _run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        shapes = {name: inputs[name].shape for name in self.input_shapes if name in inputs}
        key = tuple(shapes.values())
        is_new = key not in self._buckets
        bucket = self._buckets[key] = self._new_bucket(shapes) if is_new else self._buckets.pop(key)
        self._prompt.fill(prompt, prompt, self._stream)
        for name, tensor in bucket.inputs.items():
            tensor.fill(inputs, inputs[name], self._stream)
        if bucket.graph is None:
            self._enqueue(bucket)
        else:
            bucket.graph.launch()
        self._stream.download(bucket.outputs.memory)
        self._stream.wait()
        if is_new:  # only now, as a context's first run does work that cannot be recorded
            bucket.graph = self._stream.capture(lambda: self._enqueue(bucket))
            if self._kernels is not None:
                self._cache.keep_timings(bytes(self._kernels.serialize()))
        return [array.copy() for array in bucket.outputs.arrays.values()]

    def _enqueue(self, bucket: _Bucket) -> None:
        if not bucket.context.execute_async_v3(int(self._stream.handle)):
            raise self._library.failure("failed to run")

    def _new_bucket(self, shapes: Shapes) -> _Bucket:
        while len(self._buckets) >= _MOST_BUCKETS:
            self._buckets.popitem(last=False)
        context = self._engine.create_execution_context(self._settings)
        if context is None or not all(context.set_input_shape(*named) for named in shapes.items()):
            raise self._library.failure(f"cannot take inputs of shapes {shapes}")
        needed = context.update_device_memory_size_for_shapes()
        if self._scratch is None or self._scratch.size < needed:
            # Runs take turns, so they share one scratch area. The old one's address is in every CUDA graph.
            self._buckets.clear()
            self._scratch = None
            self._scratch = DeviceMemory(self._gpu, needed)
        context.set_device_memory(self._scratch.address, self._scratch.size)
        inputs = {name: _Tensors(self._gpu, {name: shape}, self._types) for name, shape in shapes.items()}
        results = {name: tuple(context.get_tensor_shape(name)) for name in self._outputs}
        outputs = _Tensors(self._gpu, results, self._types)
        for tensors in (self._prompt, *inputs.values(), outputs):
            if not all(context.set_tensor_address(*named) for named in tensors.addresses.items()):
                raise self._library.failure("refused a buffer")
        return _Bucket(context, inputs, outputs)

    def _context_settings(self) -> Any:
        """Scratch memory is ours to give: by default each context would take enough for the longest clip."""
        api = self._library.api
        if not self._library.rtx:
            return api.ExecutionContextAllocationStrategy.USER_MANAGED
        settings = self._engine.create_runtime_config()
        settings.set_execution_context_allocation_strategy(
            api.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        # Otherwise a CUDA graph would keep the slow kernels that stand in while the real ones compile.
        settings.dynamic_shapes_kernel_specialization_strategy = (
            api.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        self._kernels = settings.create_runtime_cache()
        if compiled := self._cache.timings():
            self._kernels.deserialize(compiled)
        settings.set_runtime_cache(self._kernels)
        return settings

"""Runs a TensorRT plan: a CUDA graph for each bucket of shapes, around one prompt in device memory."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import CLIP_INPUTS
from vsr_runtime.inference.backends.cuda import Gpu, Stream
from vsr_runtime.inference.backends.device_buffers import Buffer, DeviceTensor, PromptBuffer, TensorPool
from vsr_runtime.inference.backends.plan_cache import PlanCache
from vsr_runtime.inference.backends.session import KEPT_ON_DEVICE, Shapes
from vsr_runtime.inference.backends.tensorrt_library import TensorRt

_MOST_BUCKETS = 96


@dataclass
class _Bucket:
    """A CUDA graph fixes shapes and addresses, so each set of shapes has a context. Memory is shared."""

    context: Any
    outputs: Shapes
    addresses: tuple[int, ...] = ()
    """Where the shared buffers were when its context was last pointed at them."""
    launch_graph: Callable[[], None] | None = None


class TensorRtSession:
    wants_buckets = True

    def __init__(self, library: TensorRt, gpu: Gpu, cache: PlanCache) -> None:
        self._library, self._gpu, self._cache = library, gpu, cache
        self._runtime, had_plan = library.api.Runtime(library.logger), cache.path is not None
        self._engine = self._runtime.deserialize_cuda_engine(cache.plan())
        if self._engine is None and had_plan:  # intact but stale, which its name did not show
            self._engine = self._runtime.deserialize_cuda_engine(cache.plan(rebuild=True))
        if self._engine is None:
            raise library.failure(f"cannot run its plan on the {gpu.name}")
        engine, api = self._engine, library.api
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == api.TensorIOMode.INPUT]
        self._outputs = [name for name in names if name not in inputs]
        types = {name: np.dtype(api.nptype(engine.get_tensor_dtype(name))) for name in names}
        self.input_shapes = {name: tuple(engine.get_tensor_shape(name)) for name in inputs}
        slots = {name: self.input_shapes[name] for name in inputs if name not in CLIP_INPUTS}
        self._stream = stream = Stream(gpu)
        self._prompt, self._pool = PromptBuffer(gpu, stream, slots, types), TensorPool(gpu, stream)
        self._buffers = {name: Buffer(gpu, stream, types[name]) for name in names if name not in slots}
        self._scratch, self._can_capture = Buffer(gpu, stream, np.dtype(np.uint8)), True
        self._buckets: dict[tuple[tuple[int, ...], ...], _Bucket] = {}  # least recently used first
        self._kernels: Any = None
        self._lock, self._settings = threading.Lock(), self._context_settings()

    def run(self, inputs: Mapping[str, Any], prompt: Mapping[str, Floats]) -> list[Any]:
        with self._lock:
            try:
                return self._run(inputs, prompt)
            except BackendError:
                # The device's state is unknown after an error, so everything is uploaded again.
                self._buckets.clear()
                self._prompt.forget()
                for buffer in self._buffers.values():
                    buffer.forget()
                raise

    def gather(self, parts: Sequence[tuple[DeviceTensor, np.ndarray]], size: int) -> DeviceTensor:
        with self._lock:
            return self._pool.gather(parts, size)

    def _run(self, inputs: Mapping[str, Any], prompt: Mapping[str, Floats]) -> list[Any]:
        shapes = {name: inputs[name].shape for name in self.input_shapes if name in inputs}
        key = tuple(shapes.values())
        is_new = key not in self._buckets
        bucket = self._buckets[key] = self._new_bucket(shapes) if is_new else self._buckets.pop(key)
        self._bind(bucket)
        self._prompt.fill(prompt)
        for name in shapes:
            self._buffers[name].fill(inputs[name])
        if bucket.launch_graph is None:
            self._enqueue(bucket)
        else:
            bucket.launch_graph()
        results = [self._fetch(name, shape) for name, shape in bucket.outputs.items()]
        self._stream.wait()
        # Captured after the first run, whose lazy initialisation cannot be recorded.
        if bucket.launch_graph is None and self._can_capture:
            self._capture(bucket)
        if is_new and self._kernels is not None:
            self._cache.keep_timings(bytes(self._kernels.serialize()))
        return [result.copy() if isinstance(result, np.ndarray) else result for result in results]

    def _fetch(self, name: str, shape: tuple[int, ...]) -> np.ndarray | DeviceTensor:
        buffer = self._buffers[name]
        return buffer.keep(shape, self._pool) if name == KEPT_ON_DEVICE else buffer.download(shape)

    def _enqueue(self, bucket: _Bucket) -> None:
        if not bucket.context.execute_async_v3(int(self._stream.handle)):
            raise self._library.failure("failed to run")

    def _capture(self, bucket: _Bucket) -> None:
        try:
            bucket.launch_graph = self._stream.capture(lambda: self._enqueue(bucket))
        except BackendError as error:
            self._can_capture = False
            warnings.warn(f"TensorRT runs without CUDA graphs, which is slower: {error}", stacklevel=1)

    def _new_bucket(self, shapes: Shapes) -> _Bucket:
        while len(self._buckets) >= _MOST_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        context = self._engine.create_execution_context(self._settings)
        if context is None or not all(context.set_input_shape(*named) for named in shapes.items()):
            raise self._library.failure(f"cannot take inputs of shapes {shapes}")
        self._scratch.reserve((context.update_device_memory_size_for_shapes(),))
        outputs = {name: tuple(context.get_tensor_shape(name)) for name in self._outputs}
        for name, shape in (shapes | outputs).items():
            self._buffers[name].reserve(shape)
        return _Bucket(context, outputs)

    def _bind(self, bucket: _Bucket) -> None:
        """Points a context at the buffers: at first, and after a larger bucket has moved one."""
        scratch = self._scratch.memory
        addresses = {name: buffer.memory.address for name, buffer in self._buffers.items()}
        if bucket.addresses != (now := (scratch.address, *addresses.values())):
            bucket.launch_graph = None
            bucket.context.set_device_memory(scratch.address, scratch.size)
            addresses |= self._prompt.addresses
            if not all(bucket.context.set_tensor_address(*named) for named in addresses.items()):
                raise self._library.failure("refused a buffer")
            bucket.addresses = now

    def _context_settings(self) -> Any:
        """User-managed scratch memory: by default each context would take enough for the longest clip."""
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

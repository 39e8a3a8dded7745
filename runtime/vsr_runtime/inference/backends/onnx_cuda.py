"""ONNX Runtime on CUDA, with the prompt and a decoder's keys and values in device memory."""

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import Manifest
from vsr_runtime.inference.backends import driver, probe
from vsr_runtime.inference.backends.buckets import padded
from vsr_runtime.inference.backends.cpu import shapes_of
from vsr_runtime.inference.backends.session import KEPT_ON_DEVICE
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.onnx_session import load_onnxruntime, open_session

CUDA, DEVICE = "CUDAExecutionProvider", "cuda"
GATHER_GRAPH = Path(__file__).with_name("gather.onnx")
"""gathered = concatenate([first, second], axis=2).take(chosen, axis=2), from tools/write_gather_graph.py."""
# By default, cuDNN times every algorithm at each new length, and float32 products keep only TF32's ten bits.
_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
_SEE_DOCTOR = "Run `vsr-sdk doctor`."


def is_installed() -> bool:
    return CUDA in load_onnxruntime().get_available_providers()


def open_on_cuda(folder: Path, manifest: Manifest) -> Graphs:
    if not is_installed():
        raise BackendError(f"this build of ONNX Runtime has no CUDA. It needs onnxruntime-gpu. {_SEE_DOCTOR}")
    library = load_onnxruntime()
    # It finds the CUDA libraries that pip installed, and prints what it cannot find.
    with _failing_as("ONNX Runtime cannot start CUDA"), redirect_stdout(sys.stderr):
        library.preload_dlls()
    sessions = [BoundSession(folder / name) for name in manifest.graphs]
    graphs = Graphs("cuda", sessions, manifest.decoder, manifest.frame_outputs)
    probe.verify(graphs, folder, manifest, f"ONNX Runtime {library.__version__} on the {driver.gpu_name()}")
    return graphs


def _open(graph: Path) -> Any:
    with _failing_as("ONNX Runtime cannot start CUDA"):
        session = open_session(graph, (CUDA, _OPTIONS))
    # Where CUDA cannot start, ONNX Runtime hands back a CPU session without an error.
    if CUDA not in session.get_providers():
        raise BackendError(f"ONNX Runtime cannot start CUDA: no GPU, driver or cuDNN. {_SEE_DOCTOR}")
    return session


@dataclass(frozen=True)
class _Handle:
    """An output on the device, with the binding and the session that must outlive it."""

    value: Any
    binding: Any
    session: Any


class BoundSession:
    wants_buckets = True

    def __init__(self, graph: Path) -> None:
        self._session = _open(graph)
        self.input_shapes = shapes_of(self._session)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._lock = threading.Lock()
        self._on_device: dict[str, Any] = {}
        self._sources: dict[str, np.ndarray] = {}

    def run(self, inputs: Mapping[str, Any], prompt: Mapping[str, Floats]) -> list[Any]:
        with self._lock, _failing_as("the GPU failed"):
            binding = self._session.io_binding()
            for name in self.input_shapes:
                given = inputs[name] if name in inputs else prompt[name]
                value = given.value if isinstance(given, _Handle) else self._uploaded(name, given)
                binding.bind_ortvalue_input(name, value)
            for name in self._outputs:
                binding.bind_output(name, DEVICE if name == KEPT_ON_DEVICE else "cpu")
            return [
                _Handle(value, binding, self._session) if name == KEPT_ON_DEVICE else value.numpy().copy()
                for name, value in zip(self._outputs, _results(self._session, binding), strict=True)
            ]

    def gather(self, parts: Sequence[tuple[_Handle, np.ndarray]], size: int) -> _Handle:
        (first, chosen), second = parts[0], parts[-1][0]
        if len(parts) > 1:
            chosen = np.concatenate([chosen, first.value.shape()[2] + parts[1][1]])
        indices = padded(chosen.astype(np.int64), 0, size)
        with self._lock, _failing_as("the GPU failed"):
            binding = self._gatherer.io_binding()
            binding.bind_ortvalue_input("first", first.value)
            binding.bind_ortvalue_input("second", second.value)
            binding.bind_ortvalue_input("chosen", self._uploaded("chosen", indices))
            binding.bind_output("gathered", DEVICE)
            return _Handle(_results(self._gatherer, binding)[0], binding, self._gatherer)

    @cached_property
    def _gatherer(self) -> Any:
        return _open(GATHER_GRAPH)

    def _uploaded(self, name: str, array: np.ndarray) -> Any:
        """Copies nothing if this is the array that was copied last."""
        if self._sources.get(name) is not array:
            self._sources.pop(name, None)
            if name not in self._on_device or tuple(self._on_device[name].shape()) != array.shape:
                self._on_device[name] = load_onnxruntime().OrtValue.ortvalue_from_shape_and_type(
                    array.shape, array.dtype.type, DEVICE
                )
            self._on_device[name].update_inplace(np.ascontiguousarray(array))
            self._sources[name] = array
        return self._on_device[name]


def _results(session: Any, binding: Any) -> list[Any]:
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    binding.clear_binding_inputs()  # otherwise a handle keeps the inputs' memory alive
    return list(binding.get_outputs())


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except BackendError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base
        cause = str(error).strip().partition("\n")[0][:300]
        raise BackendError(f"{what} ({cause}). {_SEE_DOCTOR}") from error

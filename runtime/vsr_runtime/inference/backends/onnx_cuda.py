"""ONNX Runtime on CUDA, with the prompt bound to device memory."""

import sys
import threading
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from vsr_runtime.arrays import Floats
from vsr_runtime.errors import BackendError
from vsr_runtime.inference.backends.cpu import shapes_of
from vsr_runtime.onnx_session import open_session

CUDA = "CUDAExecutionProvider"
_SEE_DOCTOR = "Run `vsr-sdk doctor`."


def is_installed() -> bool:
    return CUDA in onnxruntime.get_available_providers()


def open_on_cuda(graph: Path) -> "BoundSession":
    if not is_installed():
        raise BackendError(f"this build of ONNX Runtime has no CUDA. It needs onnxruntime-gpu. {_SEE_DOCTOR}")
    try:
        # It finds the CUDA libraries that pip installed, and prints what it cannot find.
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
        # By default, cuDNN times every algorithm at each new length.
        session = open_session(graph, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    except Exception as error:  # ONNX Runtime's errors share no base
        raise BackendError(f"ONNX Runtime cannot start CUDA ({_first_line(error)}). {_SEE_DOCTOR}") from error
    # Where CUDA cannot start, ONNX Runtime hands back a CPU session without an error.
    if CUDA not in session.get_providers():
        raise BackendError(f"ONNX Runtime cannot start CUDA: no GPU, driver or cuDNN. {_SEE_DOCTOR}")
    return BoundSession(session, "cuda")


class BoundSession:
    wants_buckets = True

    def __init__(self, session: Any, device: str) -> None:
        self._session, self._device, self._binding = session, device, session.io_binding()
        self.input_shapes = shapes_of(session)
        self._lock = threading.Lock()
        self._on_device: dict[str, Any] = {}
        self._sources: dict[str, np.ndarray] = {}

    def run(self, inputs: Mapping[str, np.ndarray], prompt: Mapping[str, Floats]) -> list[Floats]:
        with self._lock:
            try:
                for name in self.input_shapes:
                    self._bind(name, inputs[name] if name in inputs else prompt[name])
                # The last run's outputs would otherwise fix their shapes.
                self._binding.clear_binding_outputs()
                for output in self._session.get_outputs():
                    self._binding.bind_output(output.name, self._device)
                self._binding.synchronize_inputs()
                self._session.run_with_iobinding(self._binding)
                return list(self._binding.copy_outputs_to_cpu())
            except Exception as error:  # ONNX Runtime's errors share no base
                self._sources.clear()
                raise BackendError(f"the GPU failed ({_first_line(error)}). {_SEE_DOCTOR}") from error

    def _bind(self, name: str, array: np.ndarray) -> None:
        if self._sources.get(name) is array:
            return
        self._sources.pop(name, None)
        value = self._on_device.get(name)
        if value is None or tuple(value.shape()) != array.shape:
            value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(
                array.shape, array.dtype.type, self._device
            )
            self._on_device[name] = value
        value.update_inplace(np.ascontiguousarray(array))
        self._binding.bind_ortvalue_input(name, value)
        self._sources[name] = array


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]

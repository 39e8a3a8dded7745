"""The one place that starts ONNX Runtime."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

_sessions: WeakSet[Any] = WeakSet()


@cache
def load_onnxruntime() -> Any:
    """On first use, because the import itself can abort the process, which `doctor` must report."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


# Covers a host program that imported onnxruntime before this package could set the environment.
if "onnxruntime" in sys.modules:
    load_onnxruntime()


def _keep_inherited_sessions() -> None:
    """A child of `fork` has none of a session's threads, and would wait for them for ever to close it."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_keep_inherited_sessions)


def open_session(
    model: Path | bytes, provider: Any = "CPUExecutionProvider", threads: int = 0, simulate_int8: bool = False
) -> Any:
    """`threads=0` uses every core.

    `simulate_int8` computes a Q/DQ graph in float, since x86's INT8 kernels saturate on TensorRT's weights.
    """
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_quant_qdq", str(int(simulate_int8)))
    # Idle threads would otherwise spin, and take the cores from the next stage.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Without `enable_fallback=0`, a GPU's failure would move the work to the processor in silence.
    # The optimiser that is turned off would quantise the layers that calibration kept in float.
    session = onnxruntime.InferenceSession(
        model,
        options,
        providers=[provider],
        enable_fallback=0,
        disabled_optimizers=["WeightBiasQuantization"],
    )
    _sessions.add(session)
    return session

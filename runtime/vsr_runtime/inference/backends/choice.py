"""Starts an engine's graphs on the backend that was asked for, or on the fastest that starts."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import Manifest, cpu_form
from vsr_runtime.inference.backends import driver, onnx_cuda, tensorrt_library
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.backends.halves import HalvedSession
from vsr_runtime.inference.backends.session import Session
from vsr_runtime.inference.graphs import Graphs


def start(folder: Path, manifest: Manifest, backend: str) -> Graphs:
    if backend not in BACKENDS:
        raise BackendError(f"there is no backend {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if backend == "auto":
        return _on_fastest(folder, manifest)
    try:
        return _OPENERS[backend](folder, manifest)
    except BackendError as error:
        raise BackendError(f"the {backend} backend cannot start: {error}") from error


def _on_fastest(folder: Path, manifest: Manifest) -> Graphs:
    """Where there is a GPU, it warns of an installed backend that fails, and of ending on the CPU."""
    graphs, failures = None, []
    for name, is_installed, opener in (
        ("tensorrt", tensorrt_library.installed_modules, partial(_on_tensorrt, asked_for=False)),
        ("cuda", onnx_cuda.is_installed, onnx_cuda.open_on_cuda),
    ):
        try:
            graphs = graphs or (opener(folder, manifest) if is_installed() else None)
        except BackendError as error:
            failures.append(f"{name} cannot start: {error}")
    graphs = graphs or _on_cpu(folder, manifest)
    if (failures or graphs.backend == "cpu") and driver.has_gpu():
        why = " ".join(failures) or "no GPU backend is installed. Run `vsr-sdk doctor`."
        message = f"Reading with the {graphs.backend} backend, as {why} Ask for it by name to silence this."
        warnings.warn(message, stacklevel=1)
    return graphs


def _on_cpu(folder: Path, manifest: Manifest) -> Graphs:
    names = [cpu_form(name) if cpu_form(name) in manifest.files else name for name in manifest.graphs]
    sessions: list[Session] = [] if manifest.front_end_reach is None else [HalvedSession(folder, manifest)]
    sessions += [CpuSession(folder / name) for name in names[len(sessions) :]]
    return Graphs("cpu", sessions, manifest.decoder, manifest.frame_outputs)


def _on_tensorrt(folder: Path, manifest: Manifest, asked_for: bool = True) -> Graphs:
    tensorrt_library.check_installed()
    from vsr_runtime.inference.backends.tensorrt_backend import open_on_tensorrt  # most devices never need it

    return open_on_tensorrt(folder, manifest, asked_for)


_OPENERS: dict[str, Callable[[Path, Manifest], Graphs]] = {
    "cpu": _on_cpu,
    "cuda": onnx_cuda.open_on_cuda,
    "tensorrt": _on_tensorrt,
}
BACKENDS = ("auto", *_OPENERS)

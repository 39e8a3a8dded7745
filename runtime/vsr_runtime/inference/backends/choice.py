"""Starts an engine's graphs on the backend that was asked for, or on the fastest that starts."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import Manifest, cpu_form
from vsr_runtime.inference.backends import onnx_cuda, tensorrt_library
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.graphs import Graphs


def start(folder: Path, manifest: Manifest, backend: str) -> Graphs:
    if backend not in BACKENDS:
        raise BackendError(f"there is no backend {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if backend == "auto":
        for opener in (partial(_on_tensorrt, asked_for=False), _on_cuda):
            with suppress(BackendError):
                return opener(folder, manifest)
    try:
        return _OPENERS.get(backend, _on_cpu)(folder, manifest)
    except BackendError as error:
        raise BackendError(f"the {backend} backend cannot start: {error}") from error


def _on_cpu(folder: Path, manifest: Manifest) -> Graphs:
    names = [cpu_form(name) if cpu_form(name) in manifest.files else name for name in manifest.graphs]
    return Graphs(
        "cpu", [CpuSession(folder / name) for name in names], manifest.decoder, manifest.frame_outputs
    )


def _on_cuda(folder: Path, manifest: Manifest) -> Graphs:
    return Graphs(
        "cuda",
        [onnx_cuda.open_on_cuda(folder / name) for name in manifest.graphs],
        manifest.decoder,
        manifest.frame_outputs,
    )


def _on_tensorrt(folder: Path, manifest: Manifest, asked_for: bool = True) -> Graphs:
    tensorrt_library.check_installed()
    from vsr_runtime.inference.backends.tensorrt_backend import open_on_tensorrt  # most devices never need it

    return open_on_tensorrt(folder, manifest, asked_for)


_OPENERS: dict[str, Callable[[Path, Manifest], Graphs]] = {
    "cpu": _on_cpu,
    "cuda": _on_cuda,
    "tensorrt": _on_tensorrt,
}
BACKENDS = ("auto", *_OPENERS)

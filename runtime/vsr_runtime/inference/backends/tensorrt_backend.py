"""An engine under TensorRT: its plans are built or found, and trusted once they agree with the CPU."""

from pathlib import Path

from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import WEIGHTS_SUFFIX, Manifest
from vsr_runtime.inference.backends import probe
from vsr_runtime.inference.backends.cuda import CudaError, Gpu, open_gpu
from vsr_runtime.inference.backends.plan_cache import PlanCache
from vsr_runtime.inference.backends.tensorrt_library import TensorRt, open_tensorrt
from vsr_runtime.inference.backends.tensorrt_session import TensorRtSession
from vsr_runtime.inference.graphs import Graphs

# TensorRT-RTX has no target for an H100 or a B200, and no float32 matrix product on an RTX 20 card.
_RTX_CAPABILITIES, _RTX_ALL_FROM = (80, 86, 89), 120


def open_on_tensorrt(folder: Path, manifest: Manifest, asked_for: bool = True) -> Graphs:
    """Unless it was `asked_for`, a failure is remembered and not tried again, as a build takes minutes."""
    gpu = open_gpu()
    library = open_tensorrt()
    caches = _caches(library, gpu, folder, manifest)
    if not asked_for and (earlier := caches[0].failure):
        raise BackendError(f"{earlier} It is not tried again until `vsr-sdk build` succeeds.")
    try:
        sessions = [TensorRtSession(library, gpu, cache) for cache in caches]
        graphs = Graphs("tensorrt", sessions, manifest.decoder, manifest.frame_outputs)
        plans = [cache.plan_checksum for cache in caches]
        probe.verify(graphs, folder, manifest, f"{library.name} on the {gpu.name}", plans)
    except BackendError as error:
        if not isinstance(error, CudaError):  # those are transient, like running out of memory
            caches[0].note_failure(str(error))
        raise
    caches[0].note_failure("")
    return graphs


def build_plans(folder: Path, manifest: Manifest, rebuild: bool = False) -> tuple[list[Path], str | None]:
    """The plans, and the GPU on which they were checked. TensorRT-RTX builds without one."""
    library, gpu = open_tensorrt(), None
    try:
        gpu = open_gpu()
    except BackendError as error:
        if not library.rtx:
            raise BackendError(f"{library.name} builds a plan only on its GPU: {error}") from error
    paths = []
    for cache in _caches(library, gpu, folder, manifest):
        cache.plan(rebuild)
        if (path := cache.path) is None:
            raise BackendError(f"{folder}: the plan cannot be saved here or in the user's cache. Make room.")
        paths.append(path)
    if gpu is not None:
        open_on_tensorrt(folder, manifest)
    return paths, gpu.name if gpu else None


def _caches(library: TensorRt, gpu: Gpu | None, folder: Path, manifest: Manifest) -> list[PlanCache]:
    sums, name = manifest.checksums, gpu.name if gpu else None
    if library.rtx and gpu and gpu.capability not in _RTX_CAPABILITIES and gpu.capability < _RTX_ALL_FROM:
        raise BackendError(
            f"{library.name} cannot run these engines on the {name}. "
            "Use the extra vsr-sdk[tensorrt] or the cuda backend."
        )
    return [
        PlanCache(library, name, folder / graph, sums[graph] + sums.get(graph + WEIGHTS_SUFFIX, ""))
        for graph in manifest.graphs
    ]

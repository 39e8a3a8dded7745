"""An engine under TensorRT: its plans are built or found, and trusted once they agree with the CPU."""

import warnings
from pathlib import Path

from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import WEIGHTS_SUFFIX, Manifest
from vsr_runtime.inference.backends import probe
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.backends.cuda import CudaError, Gpu, open_gpu
from vsr_runtime.inference.backends.plan_cache import PlanCache
from vsr_runtime.inference.backends.tensorrt_library import TensorRt, open_tensorrt
from vsr_runtime.inference.backends.tensorrt_session import TensorRtSession
from vsr_runtime.inference.graphs import Graphs


def open_on_tensorrt(folder: Path, manifest: Manifest, asked_for: bool = True) -> Graphs:
    """Unless it was `asked_for`, a failure is remembered and not tried again, as a build takes minutes."""
    gpu = open_gpu()
    library = open_tensorrt()
    caches = _caches(library, gpu, folder, manifest)
    try:
        if not asked_for and (earlier := caches[0].failure):
            raise BackendError(earlier)
        graphs = _verified(library, gpu, caches, folder, manifest)
    except BackendError as error:
        if not isinstance(error, CudaError):  # those pass, as a full memory does
            caches[0].note_failure(str(error))
        if not asked_for:
            warnings.warn(f"Reading without TensorRT until `vsr-sdk build` succeeds: {error}", stacklevel=1)
        raise
    caches[0].note_failure("")
    return graphs


def _verified(
    library: TensorRt, gpu: Gpu, caches: list[PlanCache], folder: Path, manifest: Manifest
) -> Graphs:
    graphs = Graphs(
        "tensorrt",
        [TensorRtSession(library, gpu, cache) for cache in caches],
        manifest.decoder,
        manifest.frame_outputs,
    )
    if not all(cache.verified for cache in caches):
        on_cpu = Graphs(
            "cpu",
            [CpuSession(folder / name) for name in manifest.graphs],
            manifest.decoder,
            manifest.frame_outputs,
        )
        apart, limit = probe.difference(graphs, on_cpu, manifest), probe.TOLERANCES[manifest.precision]
        if not apart <= limit:
            raise BackendError(
                f"{folder}: on the {gpu.name}, {library.name} differs from the CPU by {apart:.2g} "
                f"(the limit is {limit}), so it is refused. Try another precision or TensorRT version."
            )
        for cache in caches:
            cache.mark_verified()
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
    if library.rtx and "(sm_75)" in (name or ""):
        raise BackendError(
            f"{library.name} has no float32 matrix product on the {name}, and every engine needs one. "
            "Use the extra vsr-sdk[tensorrt] or the cuda backend."
        )
    return [
        PlanCache(library, name, folder / graph, sums[graph] + sums.get(graph + WEIGHTS_SUFFIX, ""))
        for graph in manifest.graphs
    ]

"""Compares two ways of running one engine, on an input that needs no video."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import BackendError
from vsr_runtime.formats.manifest import Manifest, Slot
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends.cache_folder import CacheFolder, digest
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.inference.kv_cache import KvCache

# Rounding differs between devices, and more so the coarser it is. A wrong result differs by about one.
# The limit for float32 is below what TF32 does to the built-in network, so a library that uses it is caught.
TOLERANCES = {"fp32": 0.005, "fp16": 0.05, "int8": 0.2}
_FRAMES = 41


def moving_pattern(frames: int, shape: tuple[int, ...]) -> Pixels:
    """A dark patch that opens and shuts, as smooth as a picture of a mouth."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape[:2]), indexing="ij")
    opening = 0.14 + 0.1 * np.sin(np.arange(frames) / 1.7)[:, None, None]
    grey = (
        150
        + 20 * np.sin(5 * across + 3 * down)
        - 110 * np.exp(-((across / 0.45) ** 2) - (down / opening) ** 2)
    )
    pixels = grey.astype(np.uint8)
    return pixels if len(shape) == 2 else np.repeat(pixels[..., None], shape[2], axis=3)


def random_tensors(slots: Sequence[Slot], strength: float, seed: int = 0) -> dict[str, Floats]:
    """Gaussian, scaled by fan-in. At a strength of one, a matrix preserves its input's variance."""
    rng = np.random.default_rng(seed)
    return {
        slot.name: rng.normal(
            0, strength / np.sqrt(max(slot.size / slot.shape[0], slot.shape[0])), slot.shape
        )
        for slot in slots
    }


def verify(
    graphs: Graphs, folder: Path, manifest: Manifest, runner: str, versions: Sequence[str] = ()
) -> None:
    """Raises unless they agree with the CPU. A pass is remembered for this `runner` and these `versions`."""
    cache, limit = CacheFolder(folder), TOLERANCES[manifest.precision]
    mark = f"{graphs.backend}.{digest(manifest.checksums, runner, versions, limit)}.verified"
    if cache.find(mark):
        return
    if not (apart := difference(graphs, reference(folder, manifest), manifest)) <= limit:
        raise BackendError(
            f"{folder}: {runner} differs from the CPU by {apart:.2g} (the limit is {limit}), so it is "
            "refused. Try another precision or version."
        )
    cache.keep(mark, runner.encode())


def reference(folder: Path, manifest: Manifest) -> Graphs:
    """The same graphs that a GPU runs, on the CPU. In INT8 the cpu backend has others."""
    sessions = [CpuSession(folder / name, simulate_int8=True) for name in manifest.graphs]
    return Graphs("cpu", sessions, manifest.decoder, manifest.frame_outputs)


def difference(one: Graphs, other: Graphs, manifest: Manifest, crops: Pixels | None = None) -> float:
    """The worst RMS error of the log-probabilities over their deviation, without and with a prompt."""
    crops, worst = moving_pattern(_FRAMES, manifest.crop.shape) if crops is None else crops, [0.0]
    for tensors in ({}, random_tensors(manifest.slots, 0.5)):
        prompt = fill_slots(manifest.slots, tensors)
        for ours, theirs in zip(*(_outputs(graphs, crops, prompt) for graphs in (one, other)), strict=True):
            worst.append(np.sqrt(np.mean((ours - theirs) ** 2)) / (theirs.std() + 1e-6))
    return float(np.max(worst))


def _outputs(graphs: Graphs, crops: Pixels, prompt: dict[str, Floats]) -> list[Floats]:
    encoding = graphs.encode(crops, prompt)
    outputs = [encoding.log_probs]
    for cache in map(KvCache, encoding.text_models):
        outputs.append(cache.log_probs)
        # The second step drops a text from the middle of the beam, and so from the cache.
        for parents, tokens in (([0, 0, 0], [1, 2, 3]), ([2, 0], [2, 1])):
            cache.extend(parents, tokens)
            outputs.append(cache.log_probs)
    return outputs

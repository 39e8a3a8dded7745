"""Runs every pair of an engine and a backend, on clips of each length."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av

from vsr_runtime.errors import BackendError, VideoError
from vsr_runtime.formats.manifest import find_engine
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.inference.backends.choice import BACKENDS
from vsr_runtime.inference.engine import checked_manifest
from vsr_runtime.limits import FPS
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.video import read_video
from vsr_sdk import device

_COLD_STARTS = 3
_MOST_PICTURE_BYTES = 2 << 30


@dataclass(frozen=True)
class BenchJob:
    engines: Sequence[str]
    backends: Sequence[str]
    """If empty, all that start."""
    video: Path
    seconds: Sequence[float]
    runs: int
    prompt: Path | None = None


def run_bench(job: BenchJob, on_progress: OnProgress) -> dict[str, Any]:
    for engine in job.engines:
        manifest = checked_manifest(find_engine(engine))
        if job.prompt:
            load_prompt(job.prompt).graph_inputs(manifest.backbone, manifest.slots)
    extract_lips(job.video)
    pairs, results, skipped = list(product(job.engines, job.backends or BACKENDS[1:])), [], []
    with TemporaryDirectory() as scratch:
        videos = [_of_length(job.video, length, Path(scratch)) for length in sorted(set(job.seconds))]
        for done, (engine, backend) in enumerate(pairs):
            on_progress(Progress("timing", done, len(pairs)))
            try:
                results.append(_measure(engine, backend, videos, job))
            except BackendError as error:
                if job.backends or backend == "cpu":
                    raise
                skipped.append({"engine": engine, "backend": backend, "reason": str(error)})
    height, width = next(read_video(job.video)).shape[:2]
    setup = {
        "video": f"{job.video.name}, {width}x{height}",
        "runs": job.runs,
        "prompt": job.prompt and job.prompt.name,
    }
    return {
        "hardware": device.hardware(),
        "versions": device.versions(),
        **setup,
        "results": results,
        "skipped": skipped,
    }


def _measure(engine: str, backend: str, videos: list[Path], job: BenchJob) -> dict[str, Any]:
    prompt = str(job.prompt) if job.prompt else None
    task = {
        "engine": engine,
        "backend": backend,
        "prompt": prompt,
        "videos": list(map(str, videos)),
        "runs": job.runs,
    }
    measured = json.loads(_python("vsr_sdk.bench.stages", json.dumps(task)).splitlines()[-1])
    command = [
        "read",
        f"--engine={engine}",
        f"--backend={backend}",
        *([f"--prompt={prompt}"] if prompt else []),
    ]
    starts = []
    for _ in range(_COLD_STARTS):
        start = time.perf_counter()
        _python("vsr_sdk", *command, "--", str(job.video))
        starts.append(time.perf_counter() - start)
    return {
        "engine": engine,
        "backend": backend,
        **measured,
        "cold start s": round(statistics.median(starts), 3),
    }


def _python(module: str, *arguments: str) -> str:
    run = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True)
    if run.returncode:
        raise BackendError(
            run.stderr.strip().rpartition("\n")[2] or f"it crashed with status {run.returncode}."
        )
    return run.stdout


def _of_length(video: Path, seconds: float, folder: Path) -> Path:
    """The video's start, or the video again and again, as H.264."""
    count, path = round(seconds * FPS), folder / f"{seconds:g}.mp4"
    first = next(read_video(video))
    if count * first.nbytes > _MOST_PICTURE_BYTES:
        raise VideoError(
            f"{video}: {seconds:g} s at this size is too much to time in stages. Lower --seconds."
        )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = (side // 2 * 2 for side in first.shape[:2])
        for picture in islice(cycle(read_video(video)), count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path

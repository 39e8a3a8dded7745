"""Times one engine on one backend. It runs as a process of its own, so that its peak memory is its own."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from vsr_runtime.errors import VsrError
from vsr_runtime.formats.manifest import Manifest, find_engine, read_manifest
from vsr_runtime.formats.prompt_file import Prompt, PromptHeader
from vsr_runtime.inference.backends.probe import random_tensors
from vsr_runtime.limits import FPS, MAX_SECONDS
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.extract import crop_mouths
from vsr_runtime.vision.face_follower import FaceFollower
from vsr_runtime.vision.frames import FrameOptions, frames_from
from vsr_runtime.vision.gaps import bridge_gaps
from vsr_runtime.vision.video import read_video

STAGES = ("decode", "track", "crop", "network", "search", "end to end")
Result = TypeVar("Result")
_SWAPS = 200


class _Clock:
    def __init__(self) -> None:
        self._times: dict[str, list[float]] = defaultdict(list)

    def time(self, stage: str, work: Callable[..., Result], *arguments: Any) -> Result:
        start = time.perf_counter()
        result = work(*arguments)
        self._times[stage].append(1000 * (time.perf_counter() - start))
        return result

    def percentiles(self) -> dict[str, dict[str, float]]:
        return {
            stage: {f"p{rank}": round(float(np.percentile(times, rank)), 2) for rank in (50, 95, 99)}
            for stage, times in self._times.items()
        }


def measure(
    engine: str, backend: str, prompt: str | None, videos: Sequence[str], runs: int
) -> dict[str, Any]:
    user = Path(prompt).read_bytes() if prompt else _stand_in(read_manifest(find_engine(engine)))
    base = Recognizer(engine, backend=backend)
    readers, clock = partial(_new_reader, base, user if prompt else None), _Clock()
    lengths = [_end_to_end(readers, Path(video), runs) for video in videos]
    peak = _peak_megabytes()  # before the stages are taken apart, which holds every frame at once
    for video, length in zip(videos, lengths, strict=True):
        length["stages"] = _stages(readers, Path(video), runs) | length["stages"]
    for _ in range(_SWAPS):
        clock.time("swap", base.with_prompt, user)
    swap = clock.percentiles()["swap"]
    return {"precision": base.precision, "lengths": lengths, "prompt swap ms": swap, "peak memory MB": peak}


def _new_reader(base: Recognizer, prompt: bytes | None) -> Recognizer:
    """One for each run, since a large engine does not run its front end on frames that a reader has seen."""
    reader = base.with_prompt(prompt)
    reader.warmup(1 / FPS)
    return reader


def _end_to_end(readers: Callable[[], Recognizer], video: Path, runs: int) -> dict[str, Any]:
    clock, seconds = _Clock(), sum(1 for _ in read_video(video)) / FPS
    readers().read(video)
    for _ in range(runs):
        clock.time("end to end", readers().read, video)
    stages = clock.percentiles()
    return {
        "seconds": seconds,
        "real-time factor": stages["end to end"]["p50"] / 1000 / seconds,
        "stages": stages,
    }


def _stages(readers: Callable[[], Recognizer], video: Path, runs: int) -> dict[str, dict[str, float]]:
    clock, spec, options = _Clock(), readers().crop_spec, FrameOptions(color="rgb")
    for _ in range(runs):
        reader = readers()
        pictures: list[Any] = clock.time("decode", list, frames_from(video, options, MAX_SECONDS))
        steps: list[Any] = clock.time("track", list, FaceFollower(options).follow(pictures))
        clip = clock.time("crop", lambda steps: bridge_gaps(list(crop_mouths(steps, spec)), spec), steps)
        spans, speech = reader.span_reader, speech_of(clip) or Speech.of(clip, [True] * len(clip))
        clock.time("search", spans.judge, speech, clock.time("network", spans.encode, speech.crops))
        del pictures, steps
    return clock.percentiles()


def _stand_in(manifest: Manifest) -> bytes:
    """A prompt that fills every slot, so none is slower to take on."""
    tensors = random_tensors(manifest.slots, 0.5)
    return Prompt(PromptHeader(manifest.backbone, manifest.method, tuple(tensors)), tensors).to_bytes()


def _peak_megabytes() -> int | None:
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # getrusage would count the parent's peak too
        status = Path("/proc/self/status").read_text()
        return round(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)
    import resource

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


if __name__ == "__main__":
    try:
        print(json.dumps(measure(**json.loads(sys.argv[1]))))
    except VsrError as error:
        sys.exit(str(error))

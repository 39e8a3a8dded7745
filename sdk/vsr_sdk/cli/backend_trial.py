"""What `doctor` runs for one backend, in a process of its own: ENGINE BACKEND [--test]"""

import json
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.resources import files

from vsr_runtime.errors import VsrError
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends import probe
from vsr_runtime.inference.engine import Engine
from vsr_runtime.vision.extract import extract_lips

# Up, down and up again, so that a GPU makes new buckets, moves its buffers and returns to an old bucket.
_LENGTHS = (7, 75, 200, 7)
_TIMED_RUNS = 5


@dataclass(frozen=True)
class Check:
    name: str
    result: str
    passed: bool = True


def compare_with_cpu(engine: Engine) -> Iterator[Check]:
    """Each input is read with and without a prompt, through any decoder too."""
    manifest, reference = engine.manifest, probe.reference(engine.folder, engine.manifest)
    clip = extract_lips(str(files("vsr_sdk") / "demo_clips/test/05.mp4"), spec=manifest.crop).crops
    inputs = [(f"{frames} frames", probe.moving_pattern(frames, manifest.crop.shape)) for frames in _LENGTHS]
    limit = probe.TOLERANCES[manifest.precision]
    for name, crops in (*inputs, ("a video", clip)):
        apart = probe.difference(engine.graphs, reference, manifest, crops)
        yield Check(name, f"differs from the CPU by {apart:.2g} (the limit is {limit})", apart <= limit)
    prompt, times = fill_slots(manifest.slots, {}), []
    for _ in range(_TIMED_RUNS):
        start = time.perf_counter()
        engine.graphs.encode(clip, prompt)
        times.append(time.perf_counter() - start)
    yield Check("the encoder", f"{1000 * min(times):.1f} ms for {len(clip)} frames in {manifest.precision}")


def run(name: str, backend: str, test: bool) -> Iterator[Check]:
    with warnings.catch_warnings(record=True) as said:
        engine = Engine(name, backend)
        if test:
            yield from compare_with_cpu(engine)
        else:
            crops = probe.moving_pattern(_LENGTHS[0], engine.manifest.crop.shape)
            engine.graphs.encode(crops, fill_slots(engine.manifest.slots, {}))
    yield from (Check("warning", str(warning.message)) for warning in said)


if __name__ == "__main__":
    try:
        # A line at a time, so that a crash leaves those before it.
        for check in run(sys.argv[1], sys.argv[2], "--test" in sys.argv[3:]):
            print(json.dumps(asdict(check)), flush=True)
    except VsrError as error:
        sys.exit(str(error))

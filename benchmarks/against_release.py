"""Times this checkout against another, in turns, each run in a process of its own.

    git worktree add ../release RELEASE
    python benchmarks/against_release.py ../release DATA

Commands are timed from launch to exit, and single clips from file to text in a warm reader.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2

from vsr_runtime.limits import FPS
from vsr_runtime.vision.video import read_video

CLIPS = """
import statistics, sys, time
from vsr_sdk import Recognizer
reader, times = Recognizer(), []
for video in sys.argv[1:]:
    start = time.perf_counter()
    reader.read(video)
    times.append(time.perf_counter() - start)
print(statistics.median(times[1:]))
"""
COMMAND = "from vsr_sdk.cli.main import run; run()"
# As on a plain install, where no checkout can spend time on PyTorch.
PLAIN_COMMAND = f"from vsr_runtime import extras; extras.has = lambda *_: False; {COMMAND}"


@dataclass(frozen=True)
class Case:
    name: str
    script: str
    arguments: Sequence[str | Path]
    is_slow: bool = False
    """It runs once, whatever --rounds says."""

    def seconds(self, checkout: Path) -> float:
        path = os.pathsep.join(str(checkout / part) for part in ("runtime", "calibration", "sdk", "export"))
        command, start = [sys.executable, "-c", self.script, *self.arguments], time.perf_counter()
        result = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
        )
        if result.returncode:
            raise SystemExit(f"{self.name} failed in {checkout}:\n{result.stderr}")
        return float(result.stdout) if self.script == CLIPS else time.perf_counter() - start


def at_1080p(video: Path, out: Path) -> Path:
    with av.open(str(out), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for frame in read_video(video):
            width = frame.shape[1] * 1080 // frame.shape[0]
            left, large = (1920 - width) // 2, cv2.resize(frame, (width, 1080))
            wide = cv2.copyMakeBorder(large, 0, 0, left, 1920 - width - left, cv2.BORDER_REPLICATE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(wide.astype("uint8"), format="rgb24")))
        container.mux(stream.encode())
    return out


def cases(data: Path, scratch: Path) -> dict[str, Case]:
    seen, out = data / "grid/seen", ("--out", scratch / "prompt.npz")
    videos = sorted(seen.glob("*.mp4"))
    return {
        "clip": Case("A 3 s clip", CLIPS, videos[:16]),
        "1080p": Case("The same at 1080p", CLIPS, [scratch / "1080p.mp4"] * 6),
        "read": Case("`read` of grid/seen", COMMAND, ["read", *videos]),
        "eval": Case("`eval` of grid/seen", COMMAND, ["eval", "--video", seen]),
        "commands": Case(
            "`enroll` of commands/p1", PLAIN_COMMAND, ["enroll", "--video", data / "commands/p1/enroll", *out]
        ),
        "s4": Case(
            "`enroll` of grid/s4", COMMAND, ["enroll", "--video", data / "grid/s4/enroll", *out], True
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="a checkout whose dependencies are installed")
    parser.add_argument("data", type=Path, help="the folder that holds grid/ and commands/")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=list(cases(Path(), Path())))
    arguments = parser.parse_args()
    checkouts = Path(__file__).resolve().parents[1], arguments.other.resolve()
    print("| | This checkout | The other | Times as fast | By round |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        known = cases(arguments.data, scratch)
        for key in arguments.only or known:
            case, times = known[key], (list[float](), list[float]())
            if key == "1080p":
                at_1080p(Path(known["clip"].arguments[0]), Path(case.arguments[0]))
            for turn in range(1 if case.is_slow else arguments.rounds):
                for side in (turn % 2, 1 - turn % 2):  # neither always runs first
                    (scratch / "prompt.npz").unlink(missing_ok=True)
                    times[side].append(case.seconds(checkouts[side]))
            own, other = map(statistics.median, times)
            rounds = ", ".join(f"{theirs / ours:.2f}" for ours, theirs in zip(*times, strict=True))
            print(f"| {case.name} | {own:.3g} s | {other:.3g} s | {other / own:.2f} | {rounds} |", flush=True)


if __name__ == "__main__":
    main()

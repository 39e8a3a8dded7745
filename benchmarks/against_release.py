"""File to text with this checkout and with another, in turns, each in a process of its own.

OTHER is a checkout such as `git worktree add ../release 19e43e9`, with its dependencies installed.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

READ = """
import statistics, sys, time
from pathlib import Path
from vsr_sdk import Recognizer
reader, times = Recognizer(prompt=sys.argv[2] or None), []
for video in sorted(Path(sys.argv[1]).glob("*.mp4"))[:21]:
    start = time.perf_counter()
    reader.read(video)
    times.append(time.perf_counter() - start)
print(1000 * statistics.median(times[1:]))
"""
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("other", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("--prompt", default="", help="one that both can read")
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()


def median_ms(checkout: Path) -> float:
    path = os.pathsep.join(
        str(checkout.resolve() / part) for part in ("runtime", "calibration", "sdk", "export")
    )
    command = [sys.executable, "-c", READ, str(arguments.folder), arguments.prompt]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


rounds = np.array(
    [[median_ms(Path(__file__).parents[1]), median_ms(arguments.other)] for _ in range(arguments.rounds)]
)
own, other = np.median(rounds, axis=0)
ratios = rounds[:, 1] / rounds[:, 0]
print(f"{own:.0f} ms against {other:.0f} ms: {ratios.min():.2f} to {ratios.max():.2f} times as fast")

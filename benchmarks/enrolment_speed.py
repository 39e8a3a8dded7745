"""Time, memory and the longest silence of a default enrolment. Linux only."""

import argparse
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vsr_sdk import EnrolmentError, enroll

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--backbone", type=Path)
arguments = parser.parse_args()

moments = [time.perf_counter()]
with TemporaryDirectory() as scratch:
    try:
        enroll(
            arguments.folder,
            Path(scratch, "prompt.npz"),
            backbone=arguments.backbone,
            on_progress=lambda _: moments.append(time.perf_counter()),
        )
    except EnrolmentError as error:
        print(f"It stopped at its check: {error}")
gaps = np.diff([*moments, time.perf_counter()])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
print(
    f"{gaps.sum():.1f} s and {peak:.1f} GB. The first report took {gaps[0]:.1f} s, and none "
    f"after it over {gaps[1:].max():.1f} s."
)

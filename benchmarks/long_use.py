"""Time and memory: of `read` at one and at ten minutes, and of a 720p camera at 30 fps. Linux only."""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from joined_video import joined_frames, timed_clips, write_video
from vsr_runtime.limits import FPS
from vsr_sdk import PhraseBook, Recognizer, extract_lips

CAMERA_FPS = 30
READ = """
import sys, time
from vsr_sdk import Recognizer
start = time.perf_counter()
found = len(Recognizer().read(sys.argv[1]).utterances)
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
print(f"{found} utterances in {time.perf_counter() - start:.1f} s, with a peak of {peak:.0f} MB")
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("word_times", type=Path)
parser.add_argument("--read-minutes", type=int, nargs="*", default=[1, 10])
parser.add_argument("--camera-minutes", type=int, default=5)
arguments = parser.parse_args()
clips = timed_clips(arguments.folder, arguments.word_times)
minute = list(islice(joined_frames(clips, [], (0.5, 3.0)), 60 * FPS))

for minutes in arguments.read_minutes:
    with TemporaryDirectory() as scratch:
        video = write_video(islice(cycle(minute), minutes * 60 * FPS), Path(scratch, "long.mp4"))
        print(f"read, {minutes} min: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", READ, video], check=True)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def with_own_phrases(count: int) -> Recognizer:
    """The folder's first sentences as phrases. One take serves four times, which costs what four would."""
    book = PhraseBook()
    for number, video in enumerate(sorted(arguments.folder.glob("*.mp4"))[:count]):
        lips = extract_lips(video)
        book.add(f"phrase {number}", [replace(lips, crops=np.roll(lips.crops, by, 2)) for by in range(4)])
    with TemporaryDirectory() as scratch:
        book.save(Path(scratch, "phrases.npz"))
        return Recognizer(prompt=Path(scratch, "phrases.npz"))


for name, reader in (("the grammar", Recognizer()), ("30 own phrases", with_own_phrases(30))):
    reader.warmup()
    stream, at_start = reader.start_stream(), resident_mb()
    for number in range(arguments.camera_minutes):
        busy, longest, finals = 0.0, 0.0, 0
        for index in range(60 * CAMERA_FPS):
            frame = cv2.resize(minute[index * FPS // CAMERA_FPS], (900, 720))
            frame = cv2.copyMakeBorder(frame, 0, 0, 190, 190, cv2.BORDER_CONSTANT)
            start, moment = time.process_time(), time.perf_counter()
            updates = stream.push(frame, 60 * number + index / CAMERA_FPS)
            busy, longest = busy + time.process_time() - start, max(longest, time.perf_counter() - moment)
            finals += sum(bool(one.final and one.text) for one in updates)
        costs = f"{busy / 60:.1%} of one core, {1000 * longest:.0f} ms for the longest push"
        costs += f", {resident_mb() - at_start:+.0f} MB"
        print(f"camera with {name}, minute {number + 1}: {finals} sentences, {costs}")

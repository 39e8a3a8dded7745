"""How much faster than real time a warm reader gets from a video file to its text."""

import argparse
import time
from pathlib import Path

import numpy as np

from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import read_labels
from vsr_sdk import Recognizer, extract_lips

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="labelled clips")
parser.add_argument("--prompt")
arguments = parser.parse_args()

reader = Recognizer(prompt=arguments.prompt)
videos = [clip.path for clip in read_labels(arguments.folder)[0]]
reader.read(videos[0])
rows = []
for video in videos:
    lips = extract_lips(video)
    marks = [time.perf_counter()]
    for source in (video, lips):
        reader.read(source)
        marks.append(time.perf_counter())
    rows.append([len(lips) / FPS, *np.diff(marks)])
seconds, from_file, from_crops = np.transpose(rows)
print(f"{len(videos)} clips on the {reader.backend} backend")
print(f"file to text: median {np.median(from_file) * 1000:.0f} ms, slowest {from_file.max() * 1000:.0f} ms")
print(f"  of which network and search: median {np.median(from_crops) * 1000:.0f} ms")
print(f"{np.median(seconds / from_file):.1f}x real time")

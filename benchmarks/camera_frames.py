"""WER on frames as cameras and OpenCV hand them over, made by repeating or dropping frames."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer

CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "BGR at 30 fps, no options": (30, {}),
    "BGR at 30 fps, fps=30": (30, {"fps": 30}),
    "BGR at 15 fps, fps=15": (15, {"fps": 15}),
    "BGR at 10 fps, fps=10": (10, {"fps": 10}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="labelled clips")
clips = read_labels(parser.parse_args().folder)[0]

reader = Recognizer()
for name, (fps, options) in CASES.items():
    hypotheses = []
    for clip in clips:
        frames = np.stack(list(read_video(clip.path)))[..., ::-1]
        filmed = frames[np.arange(len(frames) * fps // FPS) * FPS // fps]
        hypotheses.append(reader.read(filmed, **options).text.split())
    truths = [clip.words for clip in clips]
    wrong = sum(tuple(read) not in ((), truth) for read, truth in zip(hypotheses, truths, strict=True))
    print(f"{name}: {score(truths, hypotheses).wer}; {wrong} of {len(clips)} accepted with a wrong word")

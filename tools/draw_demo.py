"""Redraw the demo's clips: a drawn face, moved by lip shapes measured from one GRID speaker.

    python tools/draw_demo.py ../shared/grid/train

Only lip contours and the brightness between the lips are taken from the video. No pixel is copied.
"""

import argparse
import csv
import shutil
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from drawn_face import SIZE, MouthShape, draw_face
from vsr_runtime.errors import VsrError
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import LipClip

DEMO_CLIPS = Path(__file__).parents[1] / "sdk/vsr_sdk/demo_clips"
COUNTS = {"enroll": 24, "test": 12}
_BANDS = 4
_UPPER_INNER, _LOWER_INNER = list(range(21, 30)), list(range(39, 30, -1))


def measure(clip: LipClip) -> Iterator[MouthShape]:
    assert clip.lips is not None
    # The mesh leaves a gap between shut lips, and what it finds there is lip, not teeth.
    gaps = clip.lips[:, _LOWER_INNER] - clip.lips[:, _UPPER_INNER]
    shut = gaps[gaps[:, 4, 1].argmin()]
    for crop, lips, gap in zip(clip.crops, clip.lips, gaps, strict=True):
        down_the_gap = np.linspace(lips[25], lips[35], _BANDS, dtype=np.float32)
        grey = cv2.remap(cv2.blur(crop, (9, 1)), down_the_gap[None], np.empty(0), cv2.INTER_LINEAR)[0]
        opening = np.clip((gap[4, 1] - shut[4, 1]) / 2.5, 0, 1)
        drawn = lips - 48
        drawn[_UPPER_INNER] += shut / 2 * (1 - opening / 2)
        drawn[_LOWER_INNER] -= shut / 2 * (1 - opening / 2)
        yield MouthShape(drawn, opening * np.clip((grey / np.median(crop) - 0.45) / 0.65, 0, 1))


def write_clip(path: Path, shapes: Iterator[MouthShape], rng: np.random.Generator) -> None:
    phase, blink_at = rng.uniform(0, 6), int(rng.integers(5, 70))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "21", "preset": "veryslow"})
        stream.width = stream.height = SIZE
        for index, shape in enumerate(shapes):
            sway = (2 * np.sin(index / 17 + phase), np.sin(index / 11 + 2 * phase))
            picture = draw_face(shape, sway, blink=0 <= index - blink_at < 3)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--speaker", default="s1")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    clips = [clip for clip in read_labels(arguments.folder)[0] if clip.speaker == arguments.speaker]
    shuffled = (clips[index] for index in rng.permutation(len(clips)))
    for part, count in COUNTS.items():
        shutil.rmtree(DEMO_CLIPS / part, ignore_errors=True)
        (DEMO_CLIPS / part).mkdir(parents=True)
        rows: list[tuple[str, str]] = []
        while len(rows) < count:
            clip = next(shuffled)
            try:
                lips = extract_lips(clip.path)
            except VsrError:
                continue
            rows.append((f"{len(rows) + 1:02}.mp4", clip.text))
            write_clip(DEMO_CLIPS / part / rows[-1][0], measure(lips), rng)
        with (DEMO_CLIPS / part / "metadata.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("file_name", "text"), *rows])


if __name__ == "__main__":
    main()

"""Redraw the demo's clips: a drawn face, moved by lip shapes measured from one GRID speaker.

    python tools/draw_demo.py DATA/grid/train DATA/grid/word_times.csv

Only lip contours and the brightness between the lips are taken from the video. No pixel is copied.
"""

import argparse
import csv
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from drawn_face import SIZE, MouthShape, draw_face
from vsr_runtime.errors import VsrError
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import LabelledClip, read_labels
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import LipClip
from vsr_train.data.word_times import add_word_times

DEMO_CLIPS = Path(__file__).parents[1] / "sdk/vsr_sdk/demo_clips"
COUNTS = {"enroll": 24, "test": 12}
# Each part of a command is cut from a different sentence for each take.
COMMANDS = (
    "place green, four please",
    "set white, five soon",
    "lay blue with, one again",
    "bin red by, six now",
)
OTHERS = (
    "lay white, three again",
    "five soon",
    "zero now",
    "set green at, two now",
    "place red, nine soon",
    "one again",
    "bin white in, eight please",
    "place green",
)
TAKES = {"enroll": 5, "test": 2}
_REST_FRAMES = 8
# People say a command more clearly than a word in mid-sentence, and a drawing shows less than a face.
_EMPHASIS = 1.8
_BANDS = 4
_EVERY_FRAME = FrameOptions(mesh_every=1)  # an interpolated contour follows the head, and not the lips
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


def write_clip(path: Path, shapes: Iterable[MouthShape], rng: np.random.Generator, preset: str) -> None:
    phase, blink_at = rng.uniform(0, 6), int(rng.integers(5, 70))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "21", "preset": preset})
        stream.codec_context.width = stream.codec_context.height = SIZE
        for index, shape in enumerate(shapes):
            sway = (2 * np.sin(index / 17 + phase), np.sin(index / 11 + 2 * phase))
            picture = draw_face(shape, sway, blink=0 <= index - blink_at < 3)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def stretches(text: str, clips: Iterable[LabelledClip]) -> Iterator[list[MouthShape]]:
    """The text out of each sentence that has it."""
    words = tuple(text.split())
    for clip in clips:
        at = next((at for at in range(len(clip.words)) if clip.words[at : at + len(words)] == words), None)
        if at is not None and clip.word_times:
            first, end = (
                round(FPS * clip.word_times[at][0]),
                round(FPS * clip.word_times[at + len(words) - 1][1]),
            )
            with suppress(VsrError):
                yield list(measure(extract_lips(clip.path, options=_EVERY_FRAME)))[
                    max(first - 1, 0) : end + 1
                ]


def sayings(text: str, clips: list[LabelledClip]) -> Iterator[list[MouthShape]]:
    """With the lips at rest before and after."""
    for parts in zip(*(stretches(part, clips) for part in text.split(",")), strict=False):
        shapes = [shape for part in parts for shape in part]
        usual = np.mean([one.lips for one in shapes], axis=0)
        shapes = [replace(one, lips=usual + _EMPHASIS * (one.lips - usual)) for one in shapes]
        yield [shapes[0]] * _REST_FRAMES + shapes + [shapes[-1]] * _REST_FRAMES


def write_folder(
    folder: Path,
    takes: Iterable[tuple[str, Iterable[MouthShape]]],
    rng: np.random.Generator,
    preset: str = "veryslow",
) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    rows = [("file_name", "text")]
    for number, (text, shapes) in enumerate(takes, start=1):
        rows.append((f"{number:02}.mp4", text))
        write_clip(folder / rows[-1][0], shapes, rng, preset)
    with (folder / "metadata.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def sentences(clips: Iterable[LabelledClip]) -> Iterator[tuple[str, Iterable[MouthShape]]]:
    for clip in clips:
        with suppress(VsrError):
            yield clip.text, measure(extract_lips(clip.path, options=_EVERY_FRAME))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("word_times", type=Path)
    parser.add_argument("--speaker", default="s1")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    clips = [clip for clip in read_labels(arguments.folder)[0] if clip.speaker == arguments.speaker]
    shuffled = add_word_times([clips[index] for index in rng.permutation(len(clips))], arguments.word_times)
    unused = sentences(shuffled)
    for part, count in COUNTS.items():
        write_folder(DEMO_CLIPS / part, islice(unused, count), rng)
    said = {text: sayings(text, shuffled) for text in (*COMMANDS, *OTHERS)}
    for part, count in TAKES.items():
        takes = [(text, one) for text in COMMANDS for one in islice(said[text], count)]
        write_folder(DEMO_CLIPS / "commands" / part, takes, rng)
    write_folder(DEMO_CLIPS / "commands/other", [(text, next(said[text])) for text in OTHERS], rng)


if __name__ == "__main__":
    main()

"""Paths and helpers that work on a plain install. What needs torch is in `small_networks`."""

import csv
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import av
import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from vsr_runtime.vision.video import read_video
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.cli.main import main

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
SHARED = Path(os.environ.get("VSR_TEST_DATA", ROOT.parent / "shared"))
needs_real_video = pytest.mark.skipif(
    not (SHARED / "grid").is_dir(), reason="real video is not in the repository: set VSR_TEST_DATA"
)
ENROLL, TEST = DEMO_CLIPS / "enroll", DEMO_CLIPS / "test"
CLIP, SAID = TEST / "03.mp4", "place green at y three again"
GRID_GRAMMAR = (ROOT / "examples/grid.grammar").read_text()
PROMPT = FIXTURES / "v2/grid-tiny-2.npz"  # of the drawn face
FAMILIES = ["tiny", "grid", "lrw", "conformer", "llm"]  # of networks: `small_engine` makes each


def rows_of(folder):
    with (folder / "metadata.csv").open() as file:
        return [(row["file_name"], row["text"]) for row in csv.DictReader(file)]


def labelled_folder(folder, rows, source=ENROLL):
    folder.mkdir(parents=True)
    for name, *_ in rows:
        shutil.copy(source / name, folder)
    header = ("file_name", "text", "speaker")[: len(rows[0])]
    with (folder / "metadata.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return folder


def write_video(path, frames, fps=25, rotation=0, aspect=None, options=None):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", fps, {"crf": "14", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), format="rgb24")))
        container.mux(stream.encode())
    return path


def retake(source, path, seed):
    """The same words filmed again: at another, uneven pace, from another place, in other light and noise."""
    rng, frames = np.random.default_rng(seed), np.stack(list(read_video(source)))
    times = np.linspace(0, 1, round(len(frames) * rng.uniform(0.85, 1.15)))
    times += rng.uniform(-0.03, 0.03) * np.sin(2 * np.pi * times)
    paced = frames[np.round(times * (len(frames) - 1)).astype(int)]
    height, width = frames.shape[1:3]
    move = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-5, 5), rng.uniform(0.9, 1.05))
    move[:, 2] += rng.uniform(-8, 8, 2)
    gain, noise = rng.uniform(0.8, 1.1), rng.normal(0, 2, (7, *frames.shape[1:])).astype(np.float32)
    moved = (cv2.warpAffine(frame, move, (width, height), borderMode=cv2.BORDER_REPLICATE) for frame in paced)
    lit = (frame * np.float32(gain) + noise[index % 7] for index, frame in enumerate(moved))
    return write_video(path, [frame.clip(0, 255).astype(np.uint8) for frame in lit])


@contextmanager
def without_the_held_out_check():
    """For tests of other things, which tune a few steps on a network with random weights."""
    check = "vsr_train.enrolment.held_out_check"
    with patch.multiple(check, paired_change=lambda *_: -1, relabelling_p_value=lambda *_: 0):
        yield


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result

import csv
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import av
import pytest
import torch
from click.testing import CliRunner

from vsr_runtime.vision.lip_clip import CropSpec
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.cli.main import main
from vsr_train.backbones.backbone import Model, load_backbone, save_backbone
from vsr_train.enrolment import held_out_check as trial
from vsr_train.networks.config import (
    AttentionDecoderConfig,
    BackEndConfig,
    NetworkConfig,
    ResNetConfig,
    ShallowConfig,
    StackedConfig,
    View,
)
from vsr_train.networks.frame_norm import FrameNorm
from vsr_train.networks.lip_reader import LipReader

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
SHARED = Path(os.environ.get("VSR_TEST_DATA", ROOT.parent / "shared"))
needs_real_video = pytest.mark.skipif(
    not (SHARED / "grid").is_dir(), reason="real video is not in the repository: set VSR_TEST_DATA"
)
ENROLL, TEST = DEMO_CLIPS / "enroll", DEMO_CLIPS / "test"
CLIP, SAID = TEST / "03.mp4", "place green at y three again"
GRID_GRAMMAR = (ROOT / "examples/grid.grammar").read_text()

# Each family of networks, small enough to train and export in seconds.
_TRANSFORMER = BackEndConfig("transformer", 16, 1, 2, 24, dropout=0)
SMALL = {
    "tiny": NetworkConfig(
        front_end=ShallowConfig(stem_channels=4, stages=(4, 4)),
        back_end=BackEndConfig(width=16, layers=1, heads=2, feed_forward=24, dropout=0),
    ),
    "grid": NetworkConfig(
        CropSpec(64, 128, "rgb"),
        View(0, 0, 64, 128, 1),
        "standard",
        StackedConfig(channels=(4,) * 5),
        _TRANSFORMER,
    ),
    "lrw": NetworkConfig(
        CropSpec(112, 112),
        View(0, 0, 112, 112, 2),
        "standard",
        ResNetConfig(stages=(4, 8)),
        _TRANSFORMER,
        "class",
    ),
    "conformer": NetworkConfig(
        normalisation="standard",
        front_end=ResNetConfig("swish-resnet", (4, 8)),
        back_end=BackEndConfig("conformer", 16, 1, 2, 24, dropout=0),
        decoder=AttentionDecoderConfig(layers=2),
    ),
}
FAMILIES = [*SMALL, "llm"]


def random_network(config, tokens=54, seed=0):
    torch.manual_seed(seed)
    network = LipReader(config, tokens)
    for norm in network.sites(FrameNorm):
        norm.running_mean.normal_(0, 0.1)
        norm.running_var.uniform_(0.3, 1)
    return network.eval().requires_grad_(False)


def random_backbone(folder, config, tokenizer, grammar=None):
    save_backbone(
        folder, Model(random_network(config, len(tokenizer)), tokenizer, None), grammar, "# Test\n", False
    )
    return load_backbone(folder)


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
        stream.height, stream.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), format="rgb24")))
        container.mux(stream.encode())
    return path


@contextmanager
def without_the_held_out_check():
    """On two clips and a few steps, its verdict would hang on rounding. It has tests of its own."""
    with patch.multiple(trial.HeldOutCheck, helps=lambda *_: True, does_no_harm=lambda *_: True):
        yield


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result

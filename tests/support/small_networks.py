"""Each family of networks, small enough to train and export in seconds."""

import torch

from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.backbones.backbone import Model, load_backbone, save_backbone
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

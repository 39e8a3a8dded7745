"""Each family of networks, small enough to train and export in seconds."""

import torch

from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.backbones.backbone import Model, frozen_lm, load_backbone, save_backbone
from vsr_train.networks.config import (
    AttentionDecoderConfig,
    BackEndConfig,
    NetworkConfig,
    ResNetConfig,
    ShallowConfig,
    StackedConfig,
    TransformerLmConfig,
    View,
)
from vsr_train.networks.frame_norm import FrameNorm
from vsr_train.networks.lip_reader import LipReader
from vsr_train.networks.transformer_lm import TransformerLm

_TRANSFORMER = BackEndConfig("transformer", 16, 1, 2, 24, dropout=0)
# On AVX2, oneDNN corrupts the heap in the gradient of a strided 1x1 convolution of under 8 channels.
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
        ResNetConfig(stages=(8, 8)),
        _TRANSFORMER,
        "class",
    ),
    "conformer": NetworkConfig(
        normalisation="standard",
        front_end=ResNetConfig("swish-resnet", (8, 8)),
        back_end=BackEndConfig("conformer", 16, 1, 2, 24, dropout=0),
        decoder=AttentionDecoderConfig(layers=2),
    ),
}


def random_network(config, tokens=54, seed=0, with_lm=False):
    torch.manual_seed(seed)
    network = LipReader(config, tokens)
    for norm in network.sites(FrameNorm):
        norm.running_mean.normal_(0, 0.1)
        norm.running_var.uniform_(0.3, 1)
    if with_lm:
        network.decoder.fuse_with(frozen_lm(TransformerLm(TransformerLmConfig(8, 12, 1, 3, 20), tokens)))
    return network.eval().requires_grad_(False)


def random_backbone(folder, config, tokenizer, grammar=None, with_lm=False):
    network = random_network(config, len(tokenizer), with_lm=with_lm)
    save_backbone(folder, Model(network, tokenizer, None), grammar, "# Test\n", False)
    return load_backbone(folder)

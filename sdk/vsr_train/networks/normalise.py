"""Brings the frames to the range that the network learned."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_train.networks.config import Normalisation

_SURROUND = 7
_ONE_GREY_LEVEL = 1 / 255
_MEAN, _DEVIATION = 0.421, 0.165


def normalised_channels(kind: Normalisation, colours: int) -> int:
    return colours if kind == "standard" else 2


def normalise(kind: Normalisation, views: Tensor, mask: Tensor) -> Tensor:
    """(B, T, colours, H, W) in 0..1 to (B, T, C, H, W)."""
    return (views - _MEAN) / _DEVIATION if kind == "standard" else _motion_and_detail(views[:, :, 0], mask)


def _motion_and_detail(frames: Tensor, mask: Tensor) -> Tensor:
    """Mean-normalised over time, and high-passed in space. Skin tone, light and contrast drop out."""
    weights = (mask / mask.sum(dim=1, keepdim=True))[:, :, None, None]
    height, width = frames.shape[2:]
    surround = _box_blur(height, frames) @ frames @ _box_blur(width, frames).T
    detail = frames - surround
    motion = frames - (frames * weights).sum(dim=1, keepdim=True)
    motion = motion - motion.mean(dim=(2, 3), keepdim=True)  # flicker is not speech

    def strength(signal: Tensor) -> Tensor:
        mouth = signal[:, :, height // 4 : -(height // 4), width // 5 : -(width // 5)]
        return (mouth.abs().mean(dim=(2, 3), keepdim=True) * weights).sum(dim=1, keepdim=True)

    contrast = strength(detail) + _ONE_GREY_LEVEL / 4
    # The floor keeps a still face's noise from being raised to the level of speech.
    movement = strength(motion) + contrast / 4
    return 3 * torch.tanh(torch.stack([motion / movement, detail / contrast], dim=2) / 4)


def _box_blur(size: int, like: Tensor) -> Tensor:
    """The matrix that averages each position's neighbours."""
    positions = torch.arange(size, device=like.device)
    near = ((positions[:, None] - positions).abs() <= _SURROUND // 2).to(like.dtype)
    return F.normalize(near, p=1, dim=1)

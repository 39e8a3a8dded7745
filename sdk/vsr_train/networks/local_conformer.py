"""The built-in backbone's back end: Conformer blocks whose attention stays near each frame."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_runtime.inference.kv_cache import MASKED_SCORE
from vsr_train.networks.config import BackEndConfig
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.sublayers import Attention, ChannelDropout, FeedForward

# Attention reaches this many frames to each side, so long silence around a sentence changes little.
_REACH = 16
_KERNEL = 9


class _Layout:
    """The attention mask: a frame attends to its neighbourhood, and every step to the prefix."""

    def __init__(self, mask: Tensor, prefix: int) -> None:
        positions = torch.arange(mask.shape[1], device=mask.device)
        offsets = positions - positions[:, None]
        is_frame = (positions >= prefix).to(mask.dtype)
        self.mask = mask[:, :, None]
        self.distance = offsets.clamp(-_REACH, _REACH) + _REACH
        self.between_frames = is_frame * is_frame[:, None]
        in_reach = 1 - self.between_frames * (offsets.abs() > _REACH).to(mask.dtype)
        self.blocked = (1 - in_reach * mask[:, None, None, :]) * MASKED_SCORE


class _Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv2d(width, width, (1, _KERNEL), padding=(0, _KERNEL // 2), groups=width)
        self.depthwise_norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, width)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        gated = F.glu(self.expand(self.norm(steps)))
        gated = gated * mask.to(gated.dtype)
        mixed = self.depthwise(gated[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]
        result: Tensor = self.out(F.silu(self.depthwise_norm(mixed)))
        return result


class _Block(nn.Module):
    def __init__(self, name: str, config: BackEndConfig) -> None:
        super().__init__()
        self.convolution = _Convolution(config.width)
        self.attention = Attention(f"{name}.attention", config.width, config.heads)
        distances = torch.arange(-_REACH, _REACH + 1).abs()
        self.distance_bias = nn.Parameter(-distances / 2.0 ** torch.arange(config.heads)[:, None] / 2)
        self.feed_forward = FeedForward(f"{name}.feed_forward", config.width, config.feed_forward, nn.SiLU())
        self.drop = ChannelDropout(config.dropout)

    def forward(self, steps: Tensor, layout: _Layout, hooks: Hooks) -> Tensor:
        bias = self.distance_bias[:, layout.distance] * layout.between_frames + layout.blocked
        steps = steps + self.drop(self.convolution(steps, layout.mask))
        steps = steps + self.drop(self.attention(steps, bias, hooks))
        result: Tensor = steps + self.drop(self.feed_forward(steps, hooks))
        return result


class LocalConformer(nn.Module):
    def __init__(self, config: BackEndConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(f"layer{index + 1}", config) for index in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor, mask: Tensor, hooks: Hooks) -> tuple[Tensor, Tensor]:
        """(B, T, D) to the last block's output and the first's. Masked frames never reach real ones."""
        steps, step_mask = hooks.sequence(features, mask)
        prefix = step_mask.shape[1] - mask.shape[1]
        layout = _Layout(step_mask, prefix)
        steps = first = self.blocks[0](steps, layout, hooks)
        for block in list(self.blocks)[1:]:
            steps = block(steps, layout, hooks)
        return self.norm(steps[:, prefix:]), first[:, prefix:]

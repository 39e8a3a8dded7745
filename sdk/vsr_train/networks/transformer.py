"""The back end of both networks of Kim et al.: a Transformer encoder with sinusoidal positions."""

import torch
from torch import Tensor, nn

from vsr_runtime.inference.kv_cache import MASKED_SCORE
from vsr_train.networks.config import BackEndConfig
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.sublayers import Attention, ChannelDropout, FeedForward


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(N,) to (N, width), with sines and cosines interleaved."""
    rates = 10_000.0 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[:, None].float() * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class _Block(nn.Module):
    def __init__(self, name: str, config: BackEndConfig) -> None:
        super().__init__()
        self.attention = Attention(f"{name}.attention", config.width, config.heads)
        self.feed_forward = FeedForward(f"{name}.feed_forward", config.width, config.feed_forward, nn.ReLU())
        self.drop = ChannelDropout(config.dropout)

    def forward(self, steps: Tensor, bias: Tensor, hooks: Hooks) -> Tensor:
        steps = steps + self.drop(self.attention(steps, bias, hooks))
        result: Tensor = steps + self.drop(self.feed_forward(steps, hooks))
        return result


class Transformer(nn.Module):
    def __init__(self, config: BackEndConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(f"layer{index + 1}", config) for index in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor, mask: Tensor, hooks: Hooks) -> tuple[Tensor, Tensor]:
        """(B, T, D) to the last block's output and the first's. Masked frames never reach real ones."""
        # Positions come before the prefix, so that its length does not move the frames.
        positions = sinusoids(torch.arange(features.shape[1], device=features.device), features.shape[2])
        steps, step_mask = hooks.sequence(features + positions, mask)
        bias = (1 - step_mask[:, None, None, :]) * MASKED_SCORE
        prefix = step_mask.shape[1] - mask.shape[1]
        steps = first = self.blocks[0](steps, bias, hooks)
        for block in list(self.blocks)[1:]:
            steps = block(steps, bias, hooks)
        return self.norm(steps[:, prefix:]), first[:, prefix:]

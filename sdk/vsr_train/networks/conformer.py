"""Auto-AVSR's back end: Conformer blocks (Gulati et al.) with Transformer-XL's relative positions."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_runtime.inference.kv_cache import MASKED_SCORE
from vsr_runtime.limits import MAX_STEPS
from vsr_train.networks.config import BackEndConfig
from vsr_train.networks.frame_norm import FrameNorm
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.sublayers import Attention, ChannelDropout, FeedForward
from vsr_train.networks.transformer import sinusoids

EPSILON = 1e-12
_KERNEL = 31


class _Layout:
    def __init__(self, mask: Tensor) -> None:
        steps = mask.shape[1]
        positions = torch.arange(steps, device=mask.device)
        self.mask = mask[:, :, None]
        self.blocked = (1 - mask[:, None, None, :]) * MASKED_SCORE
        self.distances = steps - 1 - torch.arange(2 * steps - 1, device=mask.device)
        self.distance_of = steps - 1 - positions[:, None] + positions
        """For each query and key, their row of `distances`."""


class _RelativeAttention(Attention):
    def __init__(self, name: str, width: int, heads: int) -> None:
        super().__init__(name, width, heads, EPSILON)
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(heads, width // heads))
        self.position_bias = nn.Parameter(torch.zeros(heads, width // heads))

    def relate(self, steps: Tensor, layout: _Layout, hooks: Hooks) -> Tensor:
        steps = self.norm(steps)
        query, key, value = self.project(steps, hooks)
        distances = self.split(self._projected(layout.distances)[None])
        by_distance = (query + self.position_bias[:, None]) @ distances.transpose(2, 3)
        by_place = by_distance.gather(3, layout.distance_of.expand(*query.shape[:2], -1, -1))
        bias = by_place / math.sqrt(query.shape[-1]) + layout.blocked
        return hooks.sublayer(self.mix(query + self.content_bias[:, None], key, value, bias), self, steps)

    def _projected(self, distances: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            projected: Tensor = self.position(sinusoids(distances, self.width))
            return projected
        # The table is a constant, so the exporter computes it once.
        table = self.position(sinusoids(torch.arange(-MAX_STEPS, MAX_STEPS + 1), self.width))
        return F.embedding(distances + MAX_STEPS, table)


class _Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, EPSILON)
        self.expand = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv2d(width, width, (1, _KERNEL), padding=(0, _KERNEL // 2), groups=width)
        self.depthwise_norm = FrameNorm(width)
        self.out = nn.Linear(width, width)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        gated = F.glu(self.expand(self.norm(steps)))
        gated = gated * mask.to(gated.dtype)
        # On the CPU, oneDNN can hang while compiling this long a depthwise kernel for bfloat16.
        with torch.autocast("cpu", enabled=False):
            mixed = self.depthwise(gated[:, None].permute(0, 3, 1, 2).float())
        mixed = self.depthwise_norm(mixed)
        result: Tensor = self.out(F.silu(mixed.permute(0, 2, 3, 1)[:, 0]))
        return result


class _Block(nn.Module):
    def __init__(self, name: str, config: BackEndConfig) -> None:
        super().__init__()
        width, inner = config.width, config.feed_forward
        self.opening = FeedForward(f"{name}.opening", width, inner, nn.ReLU(), EPSILON)
        self.attention = _RelativeAttention(f"{name}.attention", width, config.heads)
        self.convolution = _Convolution(width)
        self.feed_forward = FeedForward(f"{name}.feed_forward", width, inner, nn.ReLU(), EPSILON)
        self.norm = nn.LayerNorm(width, EPSILON)
        self.drop = ChannelDropout(config.dropout)

    def forward(self, steps: Tensor, layout: _Layout, hooks: Hooks) -> Tensor:
        steps = steps + self.drop(self.opening(steps, hooks)) / 2
        steps = steps + self.drop(self.attention.relate(steps, layout, hooks))
        steps = steps + self.drop(self.convolution(steps, layout.mask))
        result: Tensor = self.norm(steps + self.drop(self.feed_forward(steps, hooks)) / 2)
        return result


class Conformer(nn.Module):
    def __init__(self, config: BackEndConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(f"layer{index + 1}", config) for index in range(config.layers))
        self.norm = nn.LayerNorm(config.width, EPSILON)

    def forward(self, features: Tensor, mask: Tensor, hooks: Hooks) -> tuple[Tensor, Tensor]:
        """(B, T, D) to the last block's output and the first's. Masked frames never reach real ones."""
        steps, step_mask = hooks.sequence(features, mask)
        steps, layout = steps * math.sqrt(features.shape[2]), _Layout(step_mask)
        prefix = step_mask.shape[1] - mask.shape[1]
        steps = first = self.blocks[0](steps, layout, hooks)
        for block in list(self.blocks)[1:]:
            steps = block(steps, layout, hooks)
        return self.norm(steps[:, prefix:]), first[:, prefix:]

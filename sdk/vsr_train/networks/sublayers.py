"""Attention and feed-forward layers, as every back end uses them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_train.networks.hooks import NO_HOOKS, Hooks


class Sublayer(nn.Module):
    name: str
    width: int


class Projection(nn.Linear):
    def __init__(self, name: str, width: int) -> None:
        super().__init__(width, width)
        self.name = name


class Attention(Sublayer):
    def __init__(self, name: str, width: int, heads: int, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.name, self.width, self.heads = name, width, heads
        self.norm = nn.LayerNorm(width, epsilon)
        self.query, self.key, self.value = (Projection(f"{name}.{part}", width) for part in "qkv")
        self.out = nn.Linear(width, width)

    def forward(self, steps: Tensor, bias: Tensor, hooks: Hooks) -> Tensor:
        """steps: (B, S, D). bias, which is added to the scores: (B, heads, S, S), or broadcast to that."""
        steps = self.norm(steps)
        query, key, value = self.project(steps, hooks)
        return hooks.sublayer(self.mix(query, key, value, bias), self, steps)

    def cached(self, steps: Tensor, past: list[Tensor], blocked: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Self-attention behind the keys and values `past`. Also gives the steps' own keys and values."""
        query, *present = self.project(self.norm(steps), NO_HOOKS)
        keys, values = (torch.cat(pair, dim=2) for pair in zip(past, present, strict=True))
        return self.mix(query, keys, values, blocked), present

    def project(self, steps: Tensor, hooks: Hooks) -> list[Tensor]:
        sites = (self.query, self.key, self.value)
        return [self.split(hooks.projection(site(steps), site, steps)) for site in sites]

    def split(self, steps: Tensor) -> Tensor:
        """(B, S, D) to (B, heads, S, D / heads)."""
        return torch.unflatten(steps, 2, (self.heads, -1)).transpose(1, 2)

    def mix(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        scores = query @ key.transpose(2, 3) / math.sqrt(query.shape[-1])
        weights = (scores + bias).softmax(dim=-1)
        mixed: Tensor = self.out((weights @ value).transpose(1, 2).flatten(2))
        return mixed


class FeedForward(Sublayer):
    def __init__(
        self, name: str, width: int, inner: int, activation: nn.Module, epsilon: float = 1e-5
    ) -> None:
        super().__init__()
        self.name, self.width = name, width
        self.norm = nn.LayerNorm(width, epsilon)
        self.expand, self.activation, self.out = nn.Linear(width, inner), activation, nn.Linear(inner, width)

    def forward(self, steps: Tensor, hooks: Hooks) -> Tensor:
        steps = self.norm(steps)
        return hooks.sublayer(self.out(self.activation(self.expand(steps))), self, steps)


class ChannelDropout(nn.Dropout):
    """Drops whole channels per clip: a random number per value would cost more than the layer on a CPU."""

    def forward(self, update: Tensor) -> Tensor:
        return update * F.dropout(torch.ones_like(update[:, :1]), self.p) if self.training else update

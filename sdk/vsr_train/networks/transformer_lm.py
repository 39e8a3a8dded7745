"""ESPnet's Transformer language model, with no positions but those that causal attention implies."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vsr_runtime.formats.manifest import LmSpec
from vsr_runtime.inference.kv_cache import MASKED_SCORE
from vsr_train.networks.config import TransformerLmConfig
from vsr_train.networks.conformer import EPSILON
from vsr_train.networks.hooks import NO_HOOKS
from vsr_train.networks.sublayers import Attention, FeedForward


class _Layer(nn.Module):
    def __init__(self, name: str, config: TransformerLmConfig) -> None:
        super().__init__()
        self.attention = Attention(name, config.width, config.heads, EPSILON)
        self.feed_forward = FeedForward(name, config.width, config.feed_forward, nn.ReLU(), EPSILON)

    def forward(self, steps: Tensor, past: list[Tensor], blocked: Tensor) -> tuple[Tensor, list[Tensor]]:
        attended, present = self.attention.cached(steps, past, blocked)
        steps = steps + attended
        return steps + self.feed_forward(steps, NO_HOOKS), present


class TransformerLm(nn.Module):
    def __init__(self, config: TransformerLmConfig, tokens: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(tokens, config.embedding)
        self.projection = nn.Linear(config.embedding, config.width)
        self.projection_norm = nn.LayerNorm(config.width)
        self.layers = nn.ModuleList(_Layer(f"lm{index + 1}", config) for index in range(config.layers))
        self.norm = nn.LayerNorm(config.width, EPSILON)
        self.head = nn.Linear(config.width, tokens)

    def forward(self, tokens: Tensor, blocked: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        """`TextModel.step`, which gives logits."""
        steps = self.projection_norm(self.projection(self.embedding(tokens[None]))).relu()
        pasts, present = list(past.split(1)), []
        for index, layer in enumerate(self.layers):
            steps, new = layer(steps, pasts[2 * index : 2 * index + 2], blocked)
            present += new
        return self.head(self.norm(steps))[0], torch.cat(present)


@dataclass(frozen=True)
class ExternalLm:
    """Not an `nn.Module`, so it stays frozen, on the CPU and out of its decoder's state dict."""

    network: TransformerLm
    fingerprint: str

    @property
    def spec(self) -> LmSpec:
        config = self.network.config
        return LmSpec(self.fingerprint, (2 * config.layers, config.heads, config.width // config.heads))

    def log_probs(self, tokens: list[int]) -> Tensor:
        """(N, V): what follows each token, from one pass with no cache."""
        layers, heads, width = self.spec.cache
        later = torch.full((len(tokens), len(tokens)), MASKED_SCORE).triu(1)
        logits: Tensor = self.network(torch.tensor(tokens), later, torch.zeros(layers, heads, 0, width))[0]
        return logits.log_softmax(dim=-1)

"""Auto-AVSR's decoder: a Transformer that attends to the encoded frames."""

import math

import torch
from torch import Tensor, nn

from vsr_runtime.formats.manifest import DecoderSpec
from vsr_runtime.inference.kv_cache import MASKED_SCORE
from vsr_train.networks.config import AttentionDecoderConfig, BackEndConfig
from vsr_train.networks.conformer import EPSILON
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.networks.sublayers import Attention, ChannelDropout, FeedForward
from vsr_train.networks.text_decoder import Step, TextDecoder
from vsr_train.networks.transformer import sinusoids


class _Layer(nn.Module):
    def __init__(self, name: str, config: BackEndConfig) -> None:
        super().__init__()
        # Self-attention and cross-attention. Stored weights have these names.
        self.to_text = Attention(f"{name}.to_text", config.width, config.heads, EPSILON)
        self.to_lips = Attention(f"{name}.to_lips", config.width, config.heads, EPSILON)
        self.feed_forward = FeedForward(name, config.width, config.feed_forward, nn.ReLU(), EPSILON)
        self.drop = ChannelDropout(config.dropout)

    def forward(
        self, steps: Tensor, past: list[Tensor], blocked: Tensor, lips: list[Tensor], padding: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """`past` and `lips` are keys and values. Gives the new steps, and their own keys and values."""
        attended, present = self.to_text.cached(steps, past, blocked)
        steps = steps + self.drop(attended)
        query = self.to_lips.split(self.to_lips.query(self.to_lips.norm(steps)))
        steps = steps + self.drop(self.to_lips.mix(query, lips[0], lips[1], padding))
        return steps + self.drop(self.feed_forward(steps, NO_HOOKS)), present


class AttentionDecoder(TextDecoder):
    """It has the back end's sizes. The last token both starts and ends a text."""

    def __init__(self, config: AttentionDecoderConfig, back_end: BackEndConfig, tokens: int) -> None:
        super().__init__()
        width, heads = back_end.width, back_end.heads
        self.spec = DecoderSpec(
            "attention", (tokens - 1,), (), tokens - 1, (2 * config.layers, heads, width // heads)
        )
        self.embedding = nn.Embedding(tokens, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.layers = nn.ModuleList(_Layer(f"decoder{i + 1}", back_end) for i in range(config.layers))
        self.norm = nn.LayerNorm(width, EPSILON)
        self.head = nn.Linear(width, tokens)

    def context(self, encoded: Tensor, mask: Tensor, hooks: Hooks) -> tuple[Tensor, Tensor]:
        attentions = [layer.to_lips for layer in self.layers if isinstance(layer, _Layer)]
        projected = [one.split(part(encoded)) for one in attentions for part in (one.key, one.value)]
        return torch.stack(projected, dim=1), mask

    def follow(self, context: Tensor, used: Tensor, tokens: Tensor, hooks: Hooks) -> Tensor:
        tokens = nn.functional.pad(tokens, (1, 0), value=self.spec.end)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        later = (positions > positions[:, None]) * MASKED_SCORE
        padding = (1 - used[:, None, None, :]) * MASKED_SCORE
        return self._run(tokens, positions, context[:, :, :, :0], later, context, padding)[0]

    def step(self, context: Tensor, used: Tensor, step: Step, hooks: Hooks) -> tuple[Tensor, Tensor]:
        tokens, positions, blocked, past = step
        logits, present = self._run(
            tokens[None], positions, past[None], blocked, context[None], (1 - used) * MASKED_SCORE
        )
        return logits[0], torch.cat(present)

    def _run(
        self, tokens: Tensor, at: Tensor, past: Tensor, blocked: Tensor, lips: Tensor, padding: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        width = self.embedding.embedding_dim
        steps, present = self.embedding(tokens) * math.sqrt(width) + sinusoids(at, width), []
        pasts, seen = list(past.unbind(1)), list(lips.unbind(1))
        for index, layer in enumerate(self.layers):
            pair = slice(2 * index, 2 * index + 2)
            steps, new = layer(steps, pasts[pair], blocked, seen[pair], padding)
            present += new
        return self.head(self.norm(steps)), present

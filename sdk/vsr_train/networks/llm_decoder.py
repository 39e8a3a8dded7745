"""The decoder of Yeo et al.: a linear projector into a frozen causal language model.

The model reads an instruction, the user's prompt tokens, the projected frames, a cue and then the text.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_runtime.formats.manifest import DecoderSpec
from vsr_train.networks.config import LanguageModelConfig
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.text_decoder import Step, TextDecoder

# What transformers calls the layers that make queries, keys and values, apart or as one.
_PROJECTIONS = {"q_proj", "k_proj", "v_proj", "qkv_proj", "c_attn", "query_key_value"}


class ForeignProjection:
    """A query, key or value layer of the language model."""

    def __init__(self, name: str, layer: Any) -> None:
        self.name, self.layer = name, layer
        rows, columns = layer.weight.shape
        # GPT-2 stores its weights transposed.
        self.shape = (rows, columns) if isinstance(layer, nn.Linear) else (columns, rows)


class LlmDecoder(TextDecoder):
    def __init__(self, config: LanguageModelConfig, width: int, model: Any) -> None:
        """`model` is a causal language model of transformers."""
        super().__init__()
        self.language_model = model.eval().requires_grad_(False)
        model.config.use_cache = True
        self.width, self._stack = model.get_input_embeddings().embedding_dim, config.frames_per_token
        self.projector = nn.Linear(self._stack * width, self.width)
        limit = getattr(model.config, "max_position_embeddings", None)
        self.spec = DecoderSpec("llm", config.instruction, config.cue, config.end, _cache_shape(model), limit)
        found = [(name.rpartition(".")[2], layer) for name, layer in model.named_modules()]
        projections = [(name, layer) for name, layer in found if name in _PROJECTIONS]
        self.projections = [
            ForeignProjection(f"{i}.{name}", one) for i, (name, one) in enumerate(projections)
        ]

    def stacked(self, encoded: Tensor, mask: Tensor) -> Tensor:
        """(B, T, D) to one row for every few frames, side by side."""
        firsts = torch.arange(0, encoded.shape[1], self._stack, device=encoded.device)
        padded = F.pad(encoded * mask[:, :, None], (0, 0, 0, self._stack))
        return torch.cat([padded[:, firsts + offset] for offset in range(self._stack)], dim=2)

    def context(self, encoded: Tensor, mask: Tensor, hooks: Hooks) -> tuple[Tensor, Tensor]:
        used = self.stacked(mask[:, :, None], mask)[:, :, 0]
        rows, used = hooks.language_input(self.projector(self.stacked(encoded, mask)), used)
        return rows[:, None, None], used

    def follow(self, context: Tensor, used: Tensor, tokens: Tensor, hooks: Hooks) -> Tensor:
        clips, instruction = len(tokens), tokens.new_tensor([self.spec.before])
        text = self.embed(torch.cat([tokens.new_tensor(self.spec.after).expand(clips, -1), tokens], dim=1))
        real = F.pad(used, (instruction.shape[1], text.shape[1]), value=1).long()
        with self._hooked(hooks):
            # The instruction is the same for every clip, so it is read once.
            shared = cached(self.language_model(instruction, cache=cache_of([]), logits_to_keep=1).cache)
            logits: Tensor = self.language_model(
                inputs_embeds=torch.cat([context[:, 0, 0].to(text.dtype), text], dim=1),
                attention_mask=real,
                position_ids=real.cumsum(dim=1)[:, instruction.shape[1] :] - 1,
                cache=cache_of([part.expand(clips, -1, -1, -1) for part in shared]),
                logits_to_keep=tokens.shape[1] + 1,
            ).logits
        return logits[:, -tokens.shape[1] - 1 :]

    def step(self, context: Tensor, used: Tensor, step: Step, hooks: Hooks) -> tuple[Tensor, Tensor]:
        tokens, positions, blocked, past = step.tokens.long(), *step[1:]
        rows = context[0, 0][(-1 - tokens).clamp(min=0)]
        embeddings = torch.where(tokens[:, None] < 0, rows, self.embed(tokens.clamp(min=0)))
        cache = cache_of(past[:, None].unbind())
        with self._hooked(hooks):
            logits = self.language_model(
                inputs_embeds=embeddings[None],
                attention_mask=blocked[None, None],
                position_ids=positions[None].long(),
                cache=cache,
            ).logits
        return logits[0], torch.cat([part[:, :, past.shape[2] :] for part in cached(cache)])

    def embed(self, tokens: Tensor) -> Tensor:
        embeddings: Tensor = self.language_model.get_input_embeddings()(tokens)
        return embeddings

    @contextmanager
    def _hooked(self, hooks: Hooks) -> Iterator[None]:
        def call(site: ForeignProjection, _: nn.Module, inputs: tuple[Tensor], result: Tensor) -> Tensor:
            return hooks.language_projection(result, site, inputs[0])

        with ExitStack() as undo:
            for site in self.projections:
                undo.enter_context(site.layer.register_forward_hook(partial(call, site)))
            yield


def cache_of(parts: Sequence[Tensor]) -> Any:
    """From each layer's keys and values in turn."""
    from transformers import DynamicCache

    return DynamicCache(zip(parts[::2], parts[1::2], strict=True))


def cached(cache: Any) -> list[Tensor]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]


@torch.no_grad()
def _cache_shape(model: Any) -> tuple[int, int, int]:
    parts = cached(model(torch.zeros(1, 1, dtype=torch.long), cache=cache_of([])).cache)
    return len(parts), parts[0].shape[1], parts[0].shape[3]

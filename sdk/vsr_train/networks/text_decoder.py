"""What every decoder network does: given a clip and the text so far, it scores the next token."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.manifest import DecoderSpec
from vsr_runtime.inference.kv_cache import TextModel
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.transformer_lm import ExternalLm


class Step(NamedTuple):
    tokens: Tensor
    positions: Tensor
    blocked: Tensor
    past: Tensor


class TextDecoder(nn.Module, ABC):
    spec: DecoderSpec
    external_lm: ExternalLm | None = None

    def fuse_with(self, lm: ExternalLm) -> None:
        self.external_lm, self.spec = lm, replace(self.spec, lm=lm.spec)

    @abstractmethod
    def context(self, encoded: Tensor, mask: Tensor, hooks: Hooks) -> tuple[Tensor, Tensor]:
        """All that it needs of a clip, computed once: (B, layers, heads, C, d), and which of the C count."""

    @abstractmethod
    def follow(self, context: Tensor, used: Tensor, tokens: Tensor, hooks: Hooks) -> Tensor:
        """Teacher forcing: (B, L) tokens to logits before the first and after each, (B, L + 1, V)."""

    @abstractmethod
    def step(self, context: Tensor, used: Tensor, step: Step, hooks: Hooks) -> tuple[Tensor, Tensor]:
        """One clip's `TextModel.step`, which gives logits."""


@dataclass(frozen=True)
class DecoderContext:
    """A decoder bound to a batch of encoded clips."""

    decoder: TextDecoder
    context: Tensor
    used: Tensor
    hooks: Hooks

    def losses(self, texts: Sequence[Sequence[int]], smoothing: float = 0.0) -> Tensor:
        """Minus the log-probability of each clip's text and its end, (B,)."""
        return self.token_losses(texts, smoothing).sum(dim=1)

    def token_losses(self, texts: Sequence[Sequence[int]], smoothing: float = 0.0) -> Tensor:
        """(B, L + 1), and zero after a text's end."""
        targets = self.targets(texts)
        logits = self.logits(targets).flatten(0, 1)
        losses = nn.functional.cross_entropy(
            logits, targets.flatten(), ignore_index=-1, reduction="none", label_smoothing=smoothing
        )
        return losses.view_as(targets)

    def targets(self, texts: Sequence[Sequence[int]]) -> Tensor:
        """(B, L + 1): each text and its end, then -1."""
        ended = [torch.tensor([*text, self.decoder.spec.end]) for text in texts]
        return nn.utils.rnn.pad_sequence(ended, batch_first=True, padding_value=-1).to(self.context.device)

    def logits(self, targets: Tensor) -> Tensor:
        return self.decoder.follow(self.context, self.used, targets[:, :-1].clamp(min=0), self.hooks).float()

    def text_model(self) -> TextModel:
        """The first clip, for the runtime's search."""
        context, used, lm = self.context[0], self.used[0], self.decoder.external_lm

        def model_of(step: Callable[[Step], tuple[Tensor, Tensor]], device: torch.device | str) -> TextModel:
            @torch.no_grad()
            def on_arrays(*inputs: np.ndarray) -> tuple[Floats, Floats]:
                logits, present = step(Step(*(torch.from_numpy(one).to(device) for one in inputs)))
                return logits.log_softmax(dim=-1).cpu().numpy(), present.cpu().numpy()

            return TextModel(self.decoder.spec, used.nonzero()[:, 0].tolist(), on_arrays)

        decoder = model_of(lambda step: self.decoder.step(context, used, step, self.hooks), context.device)
        if lm is None:
            return decoder
        return decoder.with_lm(model_of(lambda step: lm.network(step.tokens, step.blocked, step.past), "cpu"))

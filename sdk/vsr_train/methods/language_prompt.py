"""The input prompt of Yeo et al.: learned tokens between a language model's instruction and the frames."""

import torch
from torch import Tensor

from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method, language_model_of
from vsr_train.methods.concatenation import in_front
from vsr_train.networks.lip_reader import LipReader

_TOKENS = 10
_NAME = "llm-prompt.tokens"
_STILL_FRAMES = 25


class LanguagePrompt(Method):
    name = "llm-prompt"
    level = "language"
    learning_rate = 0.005
    steps = 100
    setting = "length"

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        width = language_model_of(network, cls.name).width
        return [Slot(_NAME, (size or _TOKENS, width), padded_axis=0, masked=True)]

    @classmethod
    @torch.no_grad()
    def initial(cls, slot: Slot, network: LipReader, generator: torch.Generator) -> Tensor:
        """They start as silence, which the model has learned to pass over."""
        device = network.head.weight.device
        blank = torch.full((1, _STILL_FRAMES, *network.config.crop.shape), 128, device=device)
        rows = network(
            network.view_of(blank), torch.tensor([_STILL_FRAMES], device=device)
        ).decoder_context.context
        silence: Tensor = rows[0, 0, 0, rows.shape[3] // 2].cpu()
        return silence + 0.1 * silence.std() * torch.randn(slot.shape, generator=generator)

    def language_input(self, rows: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return in_front(self.values[_NAME], self.values.get(f"{_NAME}.mask"), rows, mask)

"""The concatenation prompt (Kim et al., equation 8): learned steps in front of the back end's input."""

import torch
from torch import Tensor

from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method
from vsr_train.networks.lip_reader import LipReader

_TOKENS = 5


class Concatenation(Method):
    name = "cat"
    learning_rate = 0.9
    steps = 1400
    is_prompt = True
    setting = "length"

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        return [Slot("cat.tokens", (size or _TOKENS, network.width), padded_axis=0, masked=True)]

    @classmethod
    def initial(cls, slot: Slot, network: LipReader, generator: torch.Generator) -> Tensor:
        # Equal tokens would get equal gradients, and stay equal.
        return torch.randn(slot.shape, generator=generator)

    def sequence(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return in_front(self.values["cat.tokens"], self.values.get("cat.tokens.mask"), steps, mask)


def in_front(tokens: Tensor, used: Tensor | None, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    used = mask.new_ones(len(tokens)) if used is None else used
    # Token 0 stands next to the frames, so that unused tokens fall outside and not in between.
    order = torch.arange(len(tokens) - 1, -1, -1, device=steps.device)
    tokens = tokens[order].to(steps.dtype).expand(steps.shape[0], -1, -1)
    return torch.cat([tokens, steps], dim=1), torch.cat([used[order].expand(steps.shape[0], -1), mask], dim=1)

"""What every exportable adaptation method declares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from vsr_runtime.errors import TrainingError
from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.adaptation import Level
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.lip_reader import LipReader
from vsr_train.networks.llm_decoder import LlmDecoder


class Method(Hooks, ABC):
    """A method bound to one user's values.

    `slots` is the single declaration of its tensors: enrolment, the prompt file and the exported graph's
    inputs all follow from it. With every slot at zero, the hooks must give the base model.
    """

    name: ClassVar[str]
    learning_rate: ClassVar[float]
    steps: ClassVar[int]
    """How many it needs at that rate. Choose both with `study --cross-validate`."""
    is_prompt: ClassVar[bool] = False
    setting: ClassVar[str | None] = None
    """What the number in `name:number` sets."""
    level: ClassVar[Level] = "vision"
    in_decoder: ClassVar[bool] = False
    """Whether its slots are inputs of the decoder's graph."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        self.values = values

    @classmethod
    @abstractmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        """`size` is the setting, or None for its default."""

    @classmethod
    def changes_front_end(cls) -> bool:
        return (cls.frames, cls.kernel, cls.ring) != (Hooks.frames, Hooks.kernel, Hooks.ring)

    @classmethod
    def initial(cls, slot: Slot, network: LipReader, generator: torch.Generator) -> Tensor:
        return torch.zeros(slot.shape)


def fan_in_noise(slot: Slot, generator: torch.Generator) -> Tensor:
    """For the first of two layers, of which the second starts at zero. Both at zero would never move."""
    return torch.randn(slot.shape, generator=generator) / math.sqrt(slot.size / slot.shape[0])


def language_model_of(network: LipReader, method: str) -> LlmDecoder:
    if not isinstance(network.decoder, LlmDecoder):
        raise TrainingError(
            f"{method} adapts a language model, and this backbone has none. See `train --llm`."
        )
    return network.decoder

"""Baseline: every user gets their own copy of some of the network's weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vsr_train.methods.adaptation import Adaptation, Values
from vsr_train.networks.lip_reader import LipReader, Result


@dataclass(frozen=True)
class _Part:
    modules: tuple[str, ...]
    learning_rate: float
    steps: int


PARTS = {
    "head": _Part(("head",), 9e-3, 160),
    "back": _Part(("back_end",), 3e-4, 160),
    "front": _Part(("front_end",), 9e-4, 160),
    "encoder": _Part(("front_end", "back_end"), 3e-4, 160),
    "all": _Part(("front_end", "back_end", "head"), 3e-4, 160),
}


@dataclass(frozen=True)
class FineTuning(Adaptation):
    """BatchNorm's statistics stay frozen, as they do for prompts. Its scale and shift are tuned."""

    part: str

    def initial(self, network: LipReader, generator: torch.Generator) -> Values:
        modules = PARTS[self.part].modules
        return {
            name: weight.detach() for name, weight in network.named_parameters() if name.startswith(modules)
        }

    def learning_rate(self, name: str) -> float:
        return PARTS[self.part].learning_rate

    def steps(self, name: str) -> int:
        return PARTS[self.part].steps

    @property
    def changes_front_end(self) -> bool:
        return "front_end" in PARTS[self.part].modules

    def run(self, network: LipReader, values: Values, views: Tensor, lengths: Tensor) -> Result:
        result: Result = torch.func.functional_call(network, values, (views, lengths))
        return result

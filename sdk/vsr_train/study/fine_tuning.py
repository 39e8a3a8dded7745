"""Baseline: every user gets their own copy of some of the network's weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vsr_train.methods.adaptation import Adaptation, Values
from vsr_train.networks.lip_reader import LipReader, Result

# The modules that each choice tunes, and its learning rate.
PARTS = {
    "head": (("head",), 9e-3),
    "back": (("back_end",), 3e-4),
    "front": (("front_end",), 9e-4),
    "encoder": (("front_end", "back_end"), 3e-4),
    "all": (("front_end", "back_end", "head"), 3e-4),
}


@dataclass(frozen=True)
class FineTuning(Adaptation):
    """BatchNorm's statistics stay frozen, as they do for prompts. Its scale and shift are tuned."""

    part: str

    def initial(self, network: LipReader, generator: torch.Generator) -> Values:
        modules = PARTS[self.part][0]
        return {
            name: weight.detach() for name, weight in network.named_parameters() if name.startswith(modules)
        }

    def learning_rate(self, name: str) -> float:
        return PARTS[self.part][1]

    def run(self, network: LipReader, values: Values, views: Tensor, lengths: Tensor) -> Result:
        result: Result = torch.func.functional_call(network, values, (views, lengths))
        return result

"""Any way of fitting a frozen network to one person: a prompt recipe, or one of the study's baselines."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor

from vsr_train.networks.lip_reader import LipReader, Result

Level = Literal["vision", "language"]
Values = dict[str, Tensor]
"""One user's tensors, by name."""


class Adaptation(ABC):
    @abstractmethod
    def initial(self, network: LipReader, generator: torch.Generator) -> Values: ...

    @abstractmethod
    def learning_rate(self, name: str) -> float: ...

    @abstractmethod
    def steps(self, name: str) -> int:
        """How many this tensor needs at that rate."""

    @property
    @abstractmethod
    def changes_front_end(self) -> bool:
        """If not, `run` also takes the front end's features in place of views."""

    @property
    def is_prompt(self) -> bool:
        """Whether it changes only what the layers are given, and none of their weights."""
        return False

    def level(self, name: str) -> Level:
        """Enrolment tunes the vision level first."""
        return "vision"

    @abstractmethod
    def run(self, network: LipReader, values: Values, views: Tensor, lengths: Tensor) -> Result:
        """The network, for this user."""

"""How a backbone is trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vsr_train.data.batches import AugmentationConfig
from vsr_train.data.splicing import WordClasses
from vsr_train.networks.config import NetworkConfig


@dataclass(frozen=True)
class TrainingRecipe:
    """What training may assume of a corpus."""

    name: str
    word_classes: WordClasses | None = field(default=None, repr=False)
    """Without them, sentences are not spliced."""
    objective: Callable[..., Any] | None = field(default=None, repr=False)
    """A subclass of `ReadingObjective`, in place of it."""
    suits: Callable[[Sequence[tuple[str, ...]]], bool] | None = field(default=None, repr=False)
    """Whether these sentences are as it assumes. If not, the general recipe is used. None never asks."""


GENERAL = TrainingRecipe("general")


@dataclass(frozen=True)
class TrainingSettings:
    steps: int = 10_000
    learning_rate: float = 2.5e-3
    warm_up: int = 50
    weight_decay: float = 0.1
    optimiser: Literal["muon", "adamw"] = "muon"
    seed: int = 0
    augmentation: AugmentationConfig = field(default_factory=AugmentationConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    units: Literal["characters", "words"] = "characters"
    recipe: TrainingRecipe = GENERAL
    prompted: float = 0.0
    """The share of clips that are read with their speaker's prompt, which teaches the network to use one."""
    averaged: float = 0.0
    """The result is the mean of the weights over this last share of the steps."""

    def suited_to(self, sentences: Sequence[tuple[str, ...]]) -> "TrainingSettings":
        return (
            self
            if self.recipe.suits is None or self.recipe.suits(sentences)
            else replace(self, recipe=GENERAL)
        )

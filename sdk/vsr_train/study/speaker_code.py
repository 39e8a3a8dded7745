"""Baseline: speaker codes (Abdel-Hamid and Jiang), as Kim et al. apply them to lip reading.

An adaptation network between the front and the back end learns, on the training speakers, to take a short
code that says who is speaking. A new user tunes only their code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_train.data.batches import Batch
from vsr_train.methods.adaptation import Adaptation, Values
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.networks.lip_reader import LipReader, Result
from vsr_train.training.objective import Objective

_LEARNING_RATE, _STEPS = 3.0, 160


class AdaptationNetwork(nn.Module):
    """Three layers, each with its own part of the code: 128, 64 and 32 values at a width of 256."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.code_sizes = [width // 2, width // 4, width // 8]
        sizes = pairwise([width, width // 2, width // 2, width])
        layers = [nn.Linear(a + code, b) for (a, b), code in zip(sizes, self.code_sizes, strict=True)]
        for part in layers[-1].parameters():
            nn.init.zeros_(part)
        self.layers = nn.ModuleList(layers)

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        """features: (B, T, D). codes: (B or 1, code size)."""
        change = features
        for index, (layer, code) in enumerate(zip(self.layers, codes.split(self.code_sizes, 1), strict=True)):
            repeated = code[:, None].expand(*features.shape[:2], -1)
            change = layer(torch.cat([F.relu(change) if index else change, repeated], dim=2))
        return features + change


class _WithCodes(Hooks):
    def __init__(self, network: AdaptationNetwork, codes: Tensor) -> None:
        self._network, self._codes = network, codes

    def features(self, features: Tensor) -> Tensor:
        adapted: Tensor = self._network(features, self._codes)
        return adapted


class SpeakerCodeObjective(Objective):
    def __init__(self, inner: Objective, speakers: Sequence[str]) -> None:
        super().__init__(inner.network.requires_grad_(False))
        self._inner, self._index = inner, {speaker: index for index, speaker in enumerate(speakers)}
        self.adaptation_network = AdaptationNetwork(inner.network.width)
        self.codes = nn.Parameter(torch.randn(len(speakers), sum(self.adaptation_network.code_sizes)))

    def forward(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> Tensor:
        self.network.eval()
        codes = self.codes[[self._index[speaker] for speaker in batch.speakers]]
        loss: Tensor = self._inner(batch, _WithCodes(self.adaptation_network, codes))
        return loss


@dataclass(frozen=True)
class SpeakerCode(Adaptation):
    trained: SpeakerCodeObjective

    def initial(self, network: LipReader, generator: torch.Generator) -> Values:
        return {"code": self.trained.codes.detach().mean(dim=0, keepdim=True)}

    def learning_rate(self, name: str) -> float:
        return _LEARNING_RATE

    def steps(self, name: str) -> int:
        return _STEPS

    @property
    def changes_front_end(self) -> bool:
        return False

    def run(self, network: LipReader, values: Values, views: Tensor, lengths: Tensor) -> Result:
        shared = self.trained.adaptation_network.to(views.device).requires_grad_(False)
        result: Result = network(views, lengths, _WithCodes(shared, values["code"]))
        return result

"""Baseline: speaker-invariant training (Meng et al.). It has no per-user part.

A classifier tries to name the speaker from the front end's features, and the front end learns to defeat it.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_train.data.batches import Batch
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.training.losses import real_frames
from vsr_train.training.objective import Objective

REVERSAL = 0.1


class _Tap(Hooks):
    seen: Tensor

    def features(self, features: Tensor) -> Tensor:
        self.seen = features
        return features


def reverse_gradient(tensor: Tensor, strength: float) -> Tensor:
    """The same values, with the gradient times minus `strength`."""
    return tensor.detach() - strength * (tensor - tensor.detach())


class AdversarialObjective(Objective):
    def __init__(self, inner: Objective, speakers: Sequence[str], reversal: float) -> None:
        super().__init__(inner.network.requires_grad_(True))
        self._inner, self._index = inner, {speaker: index for index, speaker in enumerate(speakers)}
        self._reversal, width = reversal, inner.network.width
        self.classifier = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, len(speakers))
        )

    def forward(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> Tensor:
        tap = _Tap()
        loss: Tensor = self._inner(batch, tap)
        logits = self.classifier(reverse_gradient(tap.seen, self._reversal)).float().transpose(1, 2)
        truth = torch.tensor([self._index[speaker] for speaker in batch.speakers], device=logits.device)
        losses = F.cross_entropy(logits, truth[:, None].expand(-1, logits.shape[2]), reduction="none")
        return loss + (losses * real_frames(batch)).sum()

"""Muon for the weight matrices and AdamW for the rest: on a CPU budget it learns in far fewer steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from vsr_train.hardware import Hardware
from vsr_train.training.objective import Objective
from vsr_train.training.settings import TrainingSettings

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimiser(torch.optim.AdamW):
    """`torch.optim.Muon` takes only two-dimensional weights, and half of ours are convolutions."""

    def __init__(self, objective: Objective, settings: TrainingSettings) -> None:
        network = objective.network
        heads = (network.head, network.speech_head, getattr(network.decoder, "head", None))
        hidden = [
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Linear) or (isinstance(module, nn.Conv2d) and module.groups == 1)
            if module not in heads and module.weight.requires_grad
        ]
        taken = set(map(id, hidden))
        rest = [weight for weight in objective.parameters() if id(weight) not in taken]
        groups: list[dict[str, Any]] = [{"params": rest, "weight_decay": 0.0}, {"params": hidden}]
        rate, decay = settings.learning_rate, settings.weight_decay
        super().__init__(groups, rate, betas=(0.9, 0.98), weight_decay=decay, fused=True)
        self._muon_weights = hidden if settings.optimiser == "muon" else []
        # Emulated bfloat16 is slow, and float16 would overflow.
        self._precision = torch.bfloat16 if Hardware.best().precision == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        group = self.param_groups[1]
        # A gradient scaler leaves it to a fused optimiser to pass over a step that overflowed.
        overflowed = bool(getattr(self, "found_inf", False))
        for weight in self._muon_weights:
            if overflowed:
                weight.grad = None
                continue
            assert weight.grad is not None
            self.state[weight].setdefault("step", torch.zeros(()))  # AdamW loads no state without one
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            update = _orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1), self._precision)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            # This scale gives the update the size of AdamW's, so that one rate serves both.
            weight.add_(update.view(weight.shape), alpha=-group["lr"] * 0.2 * max(update.shape) ** 0.5)
            weight.grad = None  # AdamW passes over weights without a gradient
        return super().step(closure)


def _orthogonalise(matrix: Tensor, precision: torch.dtype) -> Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix).to(precision)
    wide = wide / (wide.norm() + 1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return (wide.T if tall else wide).contiguous()

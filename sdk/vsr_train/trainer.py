"""The optimisation loop of backbone training."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from vsr_runtime.errors import TrainingError
from vsr_runtime.tokenizer import Tokenizer
from vsr_train.batches import Batches
from vsr_train.hardware import Hardware
from vsr_train.objective import Objective
from vsr_train.optimiser import Optimiser
from vsr_train.settings import TrainingSettings
from vsr_train.takes import Take
from vsr_train.team import Team

_COOLING_SHARE = 0.6
_MAX_GRADIENT_NORM = 5.0


class Trainer:
    def __init__(
        self,
        objective: Objective,
        takes: Sequence[Take],
        tokenizer: Tokenizer,
        settings: TrainingSettings,
        team: Team,
    ) -> None:
        if settings.mix.size < team.size:
            raise TrainingError(
                f"{team.size} processes cannot share a batch of {settings.mix.size}. Raise --batch."
            )
        self._hardware, self._team = Hardware.best(), team
        self.objective, self.settings, self.step = self._hardware.place(objective), settings, 0
        self.optimiser, self.scaler = Optimiser(objective, settings), self._hardware.scaler()
        frame_values = math.prod(settings.network.crop.shape) // settings.network.view.shrink**2
        self._batch_bytes = (
            4
            * frame_values
            * max(take.frames for take in takes)
            * settings.mix.size
            * settings.mix.views
            // team.size
        )
        self._batches = Batches(
            takes,
            settings.network,
            tokenizer,
            settings.mix,
            settings.seed,
            settings.recipe.word_classes,
            team.part,
        )

    def steps(self) -> Iterator[float]:
        """Takes the remaining steps, yielding a running mean of the loss after each."""
        settings, hardware, team = self.settings, self._hardware, self._team
        # Buffers need no broadcast: every process sees the whole batch's statistics.
        shared = DistributedDataParallel(self.objective, broadcast_buffers=False) if team.size > 1 else None
        workers = hardware.loaders(self._batch_bytes)
        remaining, ahead = range(self.step, settings.steps), 1 if workers else None
        mean = None
        for batch in DataLoader(
            self._batches, None, sampler=remaining, num_workers=workers, prefetch_factor=ahead
        ):
            torch.manual_seed((settings.seed * settings.steps + self.step) * team.size + team.rank)
            for group in self.optimiser.param_groups:
                group["lr"] = settings.learning_rate * self._rate_share()
            self.objective.train()
            with hardware.autocast():
                loss = (shared or self.objective)(batch.to(hardware.device)) * team.size / settings.mix.size
            if not loss.isfinite():
                raise TrainingError(f"the loss diverged at step {self.step}. Lower --learning-rate.")
            self.optimiser.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.objective.parameters(), _MAX_GRADIENT_NORM)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.step += 1
            mean = loss.item() if mean is None else 0.98 * mean + 0.02 * loss.item()
            yield mean

    def _rate_share(self) -> float:
        total = self.settings.steps
        warm_up = min(self.settings.warm_up, total / 5)
        return min((self.step + 1) / warm_up, 1, (total - self.step) / (_COOLING_SHARE * total))

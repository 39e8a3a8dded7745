"""The optimisation loop of backbone training."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from vsr_runtime.errors import TrainingError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.data.batches import Batches
from vsr_train.data.training_clip import TrainingClip
from vsr_train.hardware import Hardware
from vsr_train.networks.lip_reader import load_own_weights, own_weights
from vsr_train.training.objective import Objective
from vsr_train.training.optimiser import Optimiser
from vsr_train.training.process_group import ProcessGroup
from vsr_train.training.settings import TrainingSettings

_DECAY_SHARE = 0.6
_MAX_GRADIENT_NORM = 5.0
_SNAPSHOTS_IN_A_RUN = 30
_AVERAGE = "average."


class Trainer:
    def __init__(
        self,
        objective: Objective,
        takes: Sequence[TrainingClip],
        tokenizer: Tokenizer,
        settings: TrainingSettings,
        processes: ProcessGroup,
    ) -> None:
        if settings.augmentation.size < processes.size:
            raise TrainingError(
                f"{processes.size} processes cannot share a batch of {settings.augmentation.size}. "
                "Raise --batch."
            )
        self._hardware, self._processes = Hardware.best(), processes
        self.objective, self.settings, self.step = self._hardware.place(objective), settings, 0
        self.optimiser, self.scaler = Optimiser(objective, settings), self._hardware.scaler()
        self.average: dict[str, Tensor] = {}
        """Of the network's weights, at the snapshots so far."""
        frame_values = math.prod(settings.network.crop.shape) // settings.network.view.shrink**2
        self._batch_bytes = (
            4
            * frame_values
            * max(take.frames for take in takes)
            * settings.augmentation.size
            * settings.augmentation.views
            // processes.size
        )
        self._batches = Batches(
            takes,
            settings.network,
            tokenizer,
            settings.augmentation,
            settings.seed,
            settings.recipe.word_classes,
            processes.part,
        )

    def steps(self) -> Iterator[float]:
        """Takes the remaining steps, yielding a running mean of the loss after each."""
        settings, hardware, processes = self.settings, self._hardware, self._processes
        # Buffers need no broadcast: every process sees the whole batch's statistics.
        shared = (
            DistributedDataParallel(self.objective, broadcast_buffers=False) if processes.size > 1 else None
        )
        workers = hardware.loaders(self._batch_bytes)
        remaining, ahead = range(self.step, settings.steps), 1 if workers else None
        mean = None
        for batch in DataLoader(
            self._batches, None, sampler=remaining, num_workers=workers, prefetch_factor=ahead
        ):
            torch.manual_seed((settings.seed * settings.steps + self.step) * processes.size + processes.rank)
            for group in self.optimiser.param_groups:
                group["lr"] = settings.learning_rate * self._rate_share()
            self.objective.train()
            with hardware.autocast():
                loss = (
                    (shared or self.objective)(batch.to(hardware.device))
                    * processes.size
                    / settings.augmentation.size
                )
            if not loss.isfinite():
                raise TrainingError(f"the loss diverged at step {self.step}. Lower --learning-rate.")
            self.optimiser.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.objective.parameters(), _MAX_GRADIENT_NORM)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.step += 1
            self._average_weights()
            mean = loss.item() if mean is None else 0.98 * mean + 0.02 * loss.item()
            yield mean

    def _average_weights(self) -> None:
        """Stochastic weight averaging, which reads unseen speakers better than the last weights do."""
        total, share = self.settings.steps, self.settings.averaged
        snapshots = range(total, math.ceil(total * (1 - share)) - 1, -max(total // _SNAPSHOTS_IN_A_RUN, 1))[
            ::-1
        ]
        if not share or self.step not in snapshots:
            return
        for name, weight in own_weights(self.objective.network).items():
            so_far = self.average.get(name, weight).to(weight.device)
            part = 1 / (snapshots.index(self.step) + 1)
            self.average[name] = so_far.lerp(weight, part) if weight.is_floating_point() else weight.clone()
        if self.step == total:
            load_own_weights(self.objective.network, self.average)

    def _rate_share(self) -> float:
        total = self.settings.steps
        warm_up = min(self.settings.warm_up, total / 5)
        return min((self.step + 1) / warm_up, 1, (total - self.step) / (_DECAY_SHARE * total))


def save_checkpoint(trainer: Trainer, path: Path, run: str) -> None:
    """`run` stands for the clips and the settings."""
    tensors = own_weights(trainer.objective) | {_AVERAGE + name: one for name, one in trainer.average.items()}
    for index, state in trainer.optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in state.items()}
    stored = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    notes = {"run": run, "step": str(trainer.step), "scaler": json.dumps(trainer.scaler.state_dict())}
    write_file(path, safetensors.torch.save(stored, notes))


def restore_checkpoint(trainer: Trainer, path: Path, run: str) -> None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = file.metadata() or {}
        tensors = safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise TrainingError(f"{path}: the checkpoint is damaged. Delete it to start again.") from error
    if notes.get("run") != run:
        raise TrainingError(
            f"{path}: this checkpoint comes from other clips or settings. "
            "Repeat the first command to resume, or delete the checkpoint to start again."
        )
    weights = [weight for group in trainer.optimiser.param_groups for weight in group["params"]]
    state: dict[int, dict[str, Any]] = {}
    for key in [key for key in tensors if key.startswith("optimiser.")]:
        _, index, name = key.split(".")
        tensor = tensors.pop(key)
        # The fused optimiser walks memory in order, so its state needs the weight's own layout.
        laid_out = torch.empty_like(weights[int(index)]).copy_(tensor) if tensor.ndim else tensor
        state.setdefault(int(index), {})[name] = laid_out
    trainer.average = {
        key.removeprefix(_AVERAGE): tensors.pop(key) for key in list(tensors) if key.startswith(_AVERAGE)
    }
    load_own_weights(trainer.objective, tensors)
    trainer.optimiser.load_state_dict({**trainer.optimiser.state_dict(), "state": state})
    if scaler := json.loads(notes["scaler"]):  # only float16 has one
        trainer.scaler.load_state_dict(scaler)
    trainer.step = int(notes["step"])

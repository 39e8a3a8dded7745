"""The processes that `torchrun` starts to train one network together. Without it, a group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from vsr_runtime.errors import TrainingError
from vsr_train.hardware import has_usable_gpu

# The others wait this long while one process crops or validates.
_PATIENCE = timedelta(hours=24)


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """One process reports, validates and writes."""
        return self.rank == 0

    @property
    def part(self) -> slice:
        return slice(self.rank, None, self.size)

    def wait_for_all(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextmanager
def joined_process_group() -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup()
        return
    gpu = None
    if torch.cuda.is_available():
        if int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count():
            raise TrainingError(
                f"each process needs a GPU, and there are {torch.cuda.device_count()}. Start fewer."
            )
        gpu = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(gpu)  # first, so that each process probes its own
        gpu = gpu if has_usable_gpu() else None
    distributed.init_process_group("nccl" if gpu else "gloo", timeout=_PATIENCE, device_id=gpu)
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()

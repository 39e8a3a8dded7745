"""Where training runs, and in what precision."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch

from vsr_runtime.errors import TrainingError

_MAX_LOADERS = 12
_BYTES_IN_FLIGHT = 4 << 30
_CUDA_OUT_OF_MEMORY = re.compile("CUDA error: out of memory|_ALLOC(ATION)?_FAILED")
Module = TypeVar("Module", bound=torch.nn.Module)


@cache
def has_usable_gpu() -> bool:
    """PyTorch also lists GPUs that its wheel has no kernels for, such as a V100 under CUDA 13. So run one."""
    if not torch.cuda.is_available():
        return False
    try:
        with explaining_out_of_memory("starting PyTorch"):
            torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        warnings.warn(
            f"PyTorch {torch.__version__} cannot run on this GPU ({cause}), so the CPU is used. "
            "To use the GPU, install a build of PyTorch that supports it.",
            stacklevel=1,
        )
        return False
    return True


@contextmanager
def explaining_out_of_memory(task: str, remedy: str = "Close other programs that use it") -> Iterator[None]:
    """Turns a full GPU into a `TrainingError`. It also serves as a decorator."""
    try:
        yield
    except RuntimeError as error:
        # Only PyTorch's own allocator raises OutOfMemoryError. The driver, cuBLAS and cuDNN do not.
        if not (isinstance(error, torch.OutOfMemoryError) or _CUDA_OUT_OF_MEMORY.search(str(error))):
            raise
        raise TrainingError(
            f"the GPU ran out of memory during {task}. {remedy}, "
            "or set CUDA_VISIBLE_DEVICES=-1 to use the CPU."
        ) from error


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype

    @classmethod
    def best(cls) -> "Hardware":
        if has_usable_gpu():
            native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(torch.device("cuda"), torch.bfloat16 if native_bfloat16 else torch.float16)
        # Emulated bfloat16 is far slower than float32, so ask for the instructions themselves.
        native_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        return cls(torch.device("cpu"), torch.bfloat16 if native_bfloat16 else torch.float32)

    def loaders(self, batch_bytes: int) -> int:
        """Processes that augment clips. On a CPU they would only take cores from the network."""
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        room = max(_BYTES_IN_FLIGHT // batch_bytes, 1)
        return min(max(cores - 1, 0), _MAX_LOADERS, room) if self.device.type == "cuda" else 0

    def place(self, module: Module) -> Module:
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return module

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32)

    def scaler(self) -> torch.GradScaler:
        """float16 gradients underflow without one."""
        return torch.GradScaler(self.device.type, enabled=self.precision == torch.float16)

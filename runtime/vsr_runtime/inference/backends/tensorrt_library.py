"""Whichever TensorRT is installed: the plain one for Jetson and servers, or TensorRT-RTX for desktops."""

import importlib
import os
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any

from vsr_runtime.errors import BackendError

# Where both are installed, the plain one comes first: it tunes its kernels on the GPU itself.
MODULES = ("tensorrt", "tensorrt_rtx")
CHOICE_VARIABLE = "VSR_TENSORRT"
_OLDEST = (10, 3)


@dataclass(frozen=True)
class TensorRt:
    api: Any
    rtx: bool
    logger: Any
    errors: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{'TensorRT-RTX' if self.rtx else 'TensorRT'} {self.api.__version__}"

    def failure(self, what: str) -> BackendError:
        """TensorRT fails by returning nothing, and tells its logger why."""
        cause = f" ({self.errors[-1].strip()[:300]})" if self.errors else ""
        self.errors.clear()
        return BackendError(f"{self.name} {what}{cause}. Run `vsr-sdk doctor`, or use another backend.")


def installed_modules() -> list[str]:
    chosen = os.environ.get(CHOICE_VARIABLE)
    return [module for module in MODULES if chosen in (None, "", module) and find_spec(module)]


def check_installed() -> None:
    if not installed_modules():
        raise BackendError(
            "TensorRT is not installed. Add the extra vsr-sdk[tensorrt-rtx] on a desktop, or "
            "vsr-sdk[tensorrt] on a server. JetPack brings its own."
        )


def open_tensorrt() -> TensorRt:
    check_installed()
    return _open(installed_modules()[0])


@cache
def _open(module: str) -> TensorRt:
    try:
        api = importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise BackendError(
            f"{module} is installed and cannot load ({error}). Run `vsr-sdk doctor`."
        ) from error
    rtx = module == "tensorrt_rtx"
    errors: list[str] = []
    if not rtx and tuple(map(int, api.__version__.split(".")[:2])) < _OLDEST:
        raise BackendError(
            f"TensorRT {api.__version__} is too old. It takes 10.3 or later, as in JetPack 6.1."
        )

    class Logger(api.ILogger):  # type: ignore[misc,name-defined]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                errors[:] = [message]

    return TensorRt(api, rtx, Logger(), errors)

"""NVIDIA's driver, asked directly, so that a GPU is noticed whichever packages are installed."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@cache
def _library() -> Any:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs, if there is a driver."""
    library, version = _library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.pointer(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


def has_gpu() -> bool:
    """True also with a broken driver. It does not start CUDA, which would spoil it for a forked child."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    return visible[:1] not in ("", "-") and cuda_version() is not None


def gpu_name() -> str | None:
    """The first visible GPU's, if CUDA starts."""
    library, device, name = _library(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if library is None or library.cuInit(0) or library.cuDeviceGet(ctypes.pointer(device), 0):
        return None
    library.cuDeviceGetName(name, len(name), device)
    major, minor = ctypes.c_int(), ctypes.c_int()
    for number, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        library.cuDeviceGetAttribute(ctypes.pointer(number), attribute, device)
    return f"{name.value.decode(errors='replace')} (sm_{major.value}{minor.value})"

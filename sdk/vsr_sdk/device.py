"""The hardware and the versions that this program runs on."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from vsr_runtime.errors import BackendError
from vsr_runtime.inference.backends.cuda import open_gpu

PACKAGES = (
    *("vsr-sdk", "numpy", "av", "onnxruntime", "onnxruntime-gpu"),
    *("opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless"),
    *("tensorrt", "tensorrt-rtx", "cuda-python", "torch", "transformers"),
)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def hardware(root: Path = Path("/")) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processor = (
        _find(root / "proc/cpuinfo", r"^model name\s*: (.+)") or platform.processor() or platform.machine()
    )
    facts = {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": f"{processor}, {cores} cores",
    }
    with suppress(BackendError):
        gpu = open_gpu()
        facts["gpu"] = f"{gpu.name}, driver for CUDA {gpu.driver}"
    if "gpu" not in facts:  # the driver names it even without cuda-python
        for information in sorted(root.glob("proc/driver/nvidia/gpus/*/information"))[:1]:
            facts["gpu"] = _find(information, r"^Model:\s*(.+)") or "NVIDIA"
    return facts | jetson(root)


def jetson(root: Path = Path("/")) -> dict[str, str]:
    """Empty on any other computer."""
    if not (release := _find(root / "etc/nv_tegra_release", r"^# (R\d+.*?REVISION: [\d.]+)")):
        return {}
    mode = _find(root / "var/lib/nvpmodel/status", r"pmode:0*(\d+)") or _find(
        root / "etc/nvpmodel.conf", r"PM_CONFIG\s+DEFAULT=(\d+)"
    )
    name = _find(root / "etc/nvpmodel.conf", rf"^<\s*POWER_MODEL\s+ID={mode}\s+NAME=(\S+)")
    return {
        "board": _find(root / "proc/device-tree/model", r"([^\0]+)") or "Jetson",
        "jetson linux": ".".join(re.findall(r"[\d.]+", release)),
        "power mode": f"{name} ({mode})" if name else mode or "unknown",
    }


def _find(path: Path, pattern: str) -> str | None:
    with suppress(OSError):
        if match := re.search(pattern, path.read_text(errors="replace"), re.MULTILINE):
            return match[1].strip()
    return None

"""The hardware and the versions that this program runs on."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from vsr_runtime.inference.backends import driver

PACKAGES = (
    *("vsr-sdk", "numpy", "av", "onnxruntime", "onnxruntime-gpu"),
    *("opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless"),
    *("tensorrt", "tensorrt-cu12", "tensorrt-cu13", "tensorrt-rtx", "tensorrt-rtx-cu12", "tensorrt-rtx-cu13"),
    *("cuda-python", "torch", "transformers"),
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
    if offline := _offline_cores(root):
        facts["offline cores"] = ", ".join(map(str, offline))
    if name := driver.gpu_name():
        facts["gpu"] = name
    else:  # the kernel's module names it even where CUDA does not start
        for information in sorted(root.glob("proc/driver/nvidia/gpus/*/information"))[:1]:
            facts["gpu"] = _find(information, r"^Model:\s*(.+)") or "NVIDIA"
    if version := driver.cuda_version():
        facts["driver"] = f"for CUDA {version[0]}.{version[1]}"
    return facts | jetson(root)


def _offline_cores(root: Path) -> list[int]:
    """Linux's own list of them also has the sockets that are empty."""
    present, online = (_cores(root / "sys/devices/system/cpu" / name) for name in ("present", "online"))
    return sorted(present - online) if online else []


def _cores(path: Path) -> set[int]:
    spans = re.findall(r"(\d+)(?:-(\d+))?", _find(path, r"(.+)") or "")
    return {core for first, last in spans for core in range(int(first), int(last or first) + 1)}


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

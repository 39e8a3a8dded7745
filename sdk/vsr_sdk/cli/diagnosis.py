"""What is wrong with an installation, and the fix."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vsr_runtime.inference.backends.choice import BACKENDS
from vsr_runtime.inference.backends.tensorrt_library import installed_modules

_TRIAL = """
import sys
from vsr_sdk import Recognizer, VsrError
try:
    Recognizer(sys.argv[1], backend=sys.argv[2]).warmup(1)
except VsrError as error:
    sys.exit(str(error))
"""
_OPENCV = (
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)
_GPU_BUILD = (
    '`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install "onnxruntime-gpu[cuda,cudnn]"`'
)


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: str | None = None
    fix: str | None = None


def clashes(versions: Mapping[str, str], has_cuda_build: bool) -> Iterator[Finding]:
    """Packages that install into the same folder, so that the later overwrites the earlier."""
    if {"onnxruntime", "onnxruntime-gpu"} <= versions.keys():
        winner = "the GPU build, until pip next touches the other" if has_cuda_build else "the CPU build"
        problem = f"onnxruntime and onnxruntime-gpu overwrite each other. What loads is {winner}."
        yield Finding("ONNX Runtime", problem, f"Run {_GPU_BUILD}.")
    if len(builds := [name for name in _OPENCV if name in versions]) > 1:
        fix = f"Run `pip uninstall -y {' '.join(builds)}`, then `pip install {builds[-1]}`."
        yield Finding("OpenCV", f"{' and '.join(builds)} overwrite each other.", fix)


def try_backends(engine: str, hardware: Mapping[str, str], versions: Mapping[str, str]) -> Iterator[Finding]:
    """Each runs the engine in a process of its own, as a broken GPU library can end one."""
    for backend in BACKENDS[1:]:
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL, engine, backend], capture_output=True, text=True
        )
        if trial.returncode == 0:
            yield Finding(backend)
            continue
        said = trial.stderr.strip().splitlines()[-1:] or [f"it crashed with status {trial.returncode}."]
        problem = said[0].partition("cannot start: ")[2] or said[0]
        yield Finding(
            backend, problem.replace(" Run `vsr-sdk doctor`.", ""), fix_for(backend, hardware, versions)
        )


def fix_for(backend: str, hardware: Mapping[str, str], versions: Mapping[str, str]) -> str:
    on_jetson = "board" in hardware
    if backend == "cpu":
        return "Run `pip install --force-reinstall onnxruntime`, and check the engine with `vsr-sdk inspect`."
    if not on_jetson and "gpu" not in hardware:
        return "It needs an NVIDIA GPU and its driver. If there is one, `nvidia-smi` must list it."
    if backend == "cuda":
        if on_jetson:
            return "Use the tensorrt backend on Jetson."
        return f"Run {_GPU_BUILD}. From version 1.27 that needs a driver for CUDA 13."
    if on_jetson:
        cuda = 12 if hardware["jetson linux"].startswith("36") else 13
        if not installed_modules():
            return (
                "Run `sudo apt install nvidia-jetpack`, and make the environment with --system-site-packages."
            )
        return f'Run `pip install "cuda-python=={cuda}.*"`, and check that your user is in the group video.'
    if not installed_modules() or "cuda-python" not in versions:
        return 'Run `pip install ".[tensorrt-rtx]"` for an RTX card, or ".[tensorrt]" for any other.'
    return "Update the NVIDIA driver to the CUDA version of cuda-python, then run `vsr-sdk build --force`."

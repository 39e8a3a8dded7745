"""What is wrong with an installation, and the fix."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vsr_runtime.inference.backends.choice import BACKENDS
from vsr_runtime.inference.backends.tensorrt_library import installed_modules
from vsr_sdk.cli import backend_trial
from vsr_sdk.cli.backend_trial import Check

_HAS_CUDA_BUILD = """
from vsr_runtime.inference.backends.onnx_cuda import is_installed
raise SystemExit(not is_installed())
"""
_OPENCV = (
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)
_GPU_BUILD = (
    '`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install "onnxruntime-gpu[cuda,cudnn]{}"`'
)
_FIRST_ON_CUDA_13 = (1, 27)  # of onnxruntime-gpu
_FOR_CUDA_12 = {
    "cuda": _GPU_BUILD.format("<1.27"),
    "tensorrt": "`pip uninstall -y tensorrt tensorrt-cu13 tensorrt-cu13-bindings tensorrt-cu13-libs`, "
    'then `pip install ".[tensorrt-cu12]"`',
}


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: str | None = None
    fix: str | None = None
    checks: tuple[Check, ...] = ()

    @property
    def fails_test(self) -> bool:
        """A backend that does not start has no checks, and fails none. One that ends among them does."""
        return any(self.problem or not check.passed for check in self.checks)


def loads_cuda_build() -> bool:
    """Asked in another process, as importing ONNX Runtime can end one."""
    return _python("-c", _HAS_CUDA_BUILD).returncode == 0


def offline_cores(hardware: Mapping[str, str]) -> Iterator[Finding]:
    if "offline cores" in hardware and hardware["system"].endswith("aarch64"):
        problem = (
            f"{hardware['offline cores']} are offline. On Arm, that can make ONNX Runtime abort as it starts."
        )
        fix = (
            "Choose a power mode with every core: `sudo nvpmodel -m N`, from /etc/nvpmodel.conf."
            if "board" in hardware
            else "Write 1 to /sys/devices/system/cpu/cpuN/online for each of them."
        )
        yield Finding("cores", problem, fix)


def clashes(versions: Mapping[str, str], has_cuda_build: bool) -> Iterator[Finding]:
    """Packages that install into the same folder, so that the later overwrites the earlier."""
    if {"onnxruntime", "onnxruntime-gpu"} <= versions.keys():
        winner = "the GPU build, until pip next touches the other" if has_cuda_build else "the CPU build"
        problem = f"onnxruntime and onnxruntime-gpu overwrite each other. What loads is {winner}."
        yield Finding("ONNX Runtime", problem, f"Run {_GPU_BUILD.format('')}.")
    if len(builds := [name for name in _OPENCV if name in versions]) > 1:
        fix = f"Run `pip uninstall -y {' '.join(builds)}`, then `pip install {builds[-1]}`."
        yield Finding("OpenCV", f"{' and '.join(builds)} overwrite each other.", fix)


def try_backends(
    engine: str, hardware: Mapping[str, str], versions: Mapping[str, str], test: bool = False
) -> Iterator[Finding]:
    """Each runs the engine in a process of its own, as a broken library can end one."""
    for backend in BACKENDS[1:]:
        trial = _python("-m", backend_trial.__name__, engine, backend, *["--test"] * test)
        lines = [line for line in trial.stdout.splitlines() if line.startswith('{"name"')]
        checks = tuple(Check(**json.loads(line)) for line in lines)
        if trial.returncode == 0:
            yield Finding(backend, checks=checks)
            continue
        said = "".join(trial.stderr.strip().splitlines()[-1:]).replace(" Run `vsr-sdk doctor`.", "")
        problem = said.partition("backend cannot start: ")[2] or said
        if trial.returncode != 1:
            problem = f"it crashed with status {trial.returncode}. {problem}".strip()
        yield Finding(backend, problem, fix_for(backend, hardware, versions), checks)


def _python(*arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, errors="replace")


def fix_for(backend: str, hardware: Mapping[str, str], versions: Mapping[str, str]) -> str:
    on_jetson = "board" in hardware
    if backend == "cpu":
        for cores in offline_cores(hardware):
            return f"Some cores are offline. {cores.fix}"
        return "Run `pip install --force-reinstall onnxruntime`, and check the engine with `vsr-sdk inspect`."
    if on_jetson:
        return _fix_on_jetson(backend, hardware)
    if "gpu" not in hardware or "driver" not in hardware:
        return "It needs an NVIDIA GPU and its driver. If there is one, `nvidia-smi` must list it."
    driver = _numbers(hardware["driver"])[0]
    if newer := [f"{name} is for CUDA {cuda}" for name, cuda in _builds(backend, versions) if cuda > driver]:
        other_way = f", or run {_FOR_CUDA_12[backend]}" if driver == 12 else ""
        cause = f"it is {hardware['driver']}, and {' and '.join(newer)}"
        return f"The driver is too old: {cause}. Update it{other_way}."
    if backend == "cuda":
        return f"Run {_FOR_CUDA_12['cuda'] if driver == 12 else _GPU_BUILD.format('')}."
    if installed_modules() and "cuda-python" in versions:
        return "Run `vsr-sdk build --force`. If that fails too, report it with `vsr-sdk doctor --test`."
    if driver == 12:
        return 'Run `pip install ".[tensorrt-cu12]"`.'
    return 'Run `pip install ".[tensorrt-rtx]"` for an RTX card, or ".[tensorrt]" for any other.'


def _fix_on_jetson(backend: str, hardware: Mapping[str, str]) -> str:
    if backend == "cuda":
        return "Use the tensorrt backend on Jetson."
    if not installed_modules():
        return "Run `sudo apt install nvidia-jetpack`, and make the environment with --system-site-packages."
    cuda = 12 if hardware["jetson linux"].startswith("36") else 13
    return f'Run `pip install "cuda-python=={cuda}.*"`, and check that your user is in the group video.'


def _builds(backend: str, versions: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    """The backend's installed packages, each with the major version of CUDA that it needs of the driver."""
    for name, version in versions.items():
        if backend == "cuda" and name == "onnxruntime-gpu":
            yield name, 13 if _numbers(version) >= _FIRST_ON_CUDA_13 else 12
        elif backend == "tensorrt" and name == "cuda-python":
            yield name, _numbers(version)[0]
        elif backend == "tensorrt" and re.fullmatch(r"tensorrt.*-cu\d+", name):
            yield name, _numbers(name)[0]


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))

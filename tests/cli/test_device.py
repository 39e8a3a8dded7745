"""`vsr-sdk doctor` and `vsr-sdk bench`."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from fake_gpu import install_fake_driver, install_fake_tensorrt
from helpers import CLIP, FIXTURES, cli
from vsr_sdk import BackendError, device
from vsr_sdk.bench import runner, stages
from vsr_sdk.cli import backend_trial, diagnosis


def test_a_jetson_is_named_with_its_power_mode(tmp_path):
    for name, text in {
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64\n",
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
        "var/lib/nvpmodel/status": "pmode:0001",
        "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=7W >\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    facts = device.jetson(tmp_path)
    assert list(facts.values()) == ["NVIDIA Jetson Orin Nano Developer Kit", "36.4.3", "7W (1)"]
    assert "tensorrt backend" in diagnosis.fix_for("cuda", facts, {})
    assert device.jetson(tmp_path / "etc") == {}


def test_the_clash_of_the_two_onnx_runtimes_is_reported_with_its_fix():
    (finding,) = diagnosis.clashes({"onnxruntime": "1", "onnxruntime-gpu": "1"}, has_cuda_build=False)
    assert "the CPU build" in finding.problem and "pip uninstall" in finding.fix
    assert not list(diagnosis.clashes({"onnxruntime-gpu": "1", "opencv-python": "4"}, True))


def test_doctor_tries_each_backend_and_says_what_a_machine_without_a_gpu_lacks(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(device, "hardware", lambda: {"processor": "Test CPU"})
    report = json.loads(cli("doctor", "--format", "json").stdout)
    findings = {one["subject"]: one for one in report["findings"]}
    assert report["auto"] == "cpu" and findings["cpu"]["problem"] is None
    for backend in ("cuda", "tensorrt"):
        assert findings[backend]["problem"] and "needs an NVIDIA GPU" in findings[backend]["fix"]


def test_offline_cores_are_found_and_are_a_problem_on_arm(tmp_path):
    folder = tmp_path / "sys/devices/system/cpu"
    folder.mkdir(parents=True)
    (folder / "present").write_text("0-7\n")
    (folder / "online").write_text("0-3,6\n")
    facts = device.hardware(tmp_path) | {"system": "Linux aarch64", "board": "Orin"}
    (finding,) = diagnosis.offline_cores(facts)
    assert finding.problem.startswith("4, 5, 7 are offline") and "nvpmodel" in diagnosis.fix_for(
        "cpu", facts, {}
    )
    assert not list(diagnosis.offline_cores(facts | {"system": "Linux x86_64"}))
    (folder / "online").write_text("0-7\n")
    assert "offline cores" not in device.hardware(tmp_path)


@pytest.mark.parametrize(
    ("backend", "versions", "remedy"),
    [
        ("cuda", {"onnxruntime-gpu": "1.27.0"}, "<1.27"),
        ("tensorrt", {"tensorrt-cu13": "11.0.0", "cuda-python": "12.9"}, ".[tensorrt-cu12]"),
        ("tensorrt", {"tensorrt-cu12": "10.3.0", "cuda-python": "13.0"}, ".[tensorrt-cu12]"),
    ],
)
def test_a_driver_too_old_for_the_installed_build_is_named(monkeypatch, tmp_path, backend, versions, remedy):
    install_fake_driver(monkeypatch, version=12040)
    fix = diagnosis.fix_for(backend, device.hardware(tmp_path), versions)
    assert "too old: it is for CUDA 12.4" in fix and remedy in fix
    install_fake_driver(monkeypatch, version=13000)
    assert "too old" not in diagnosis.fix_for(backend, device.hardware(tmp_path), versions)


def test_doctor_outlives_an_onnx_runtime_that_ends_the_process_at_import(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os\nos.write(2, b'Assertion failed')\nos._exit(134)")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "vsr_sdk", "doctor"]
    doctor = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert doctor.returncode == 1 and "cpu: it crashed with status 134. Assertion failed" in doctor.stdout


def test_doctors_test_prints_a_comparison_for_each_backend_that_starts(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    report = cli("doctor", "--test", "--engine", FIXTURES / "v1/attention/engine").stdout
    started, _, others = report.partition("cpu: starts")[2].partition("cuda: ")
    assert (
        "a video: differs from the CPU by" in started and "differs" not in others and "FAILED" not in report
    )


def test_doctors_test_fails_a_gpu_that_is_wrong_only_where_its_probe_does_not_look(monkeypatch, tmp_path):
    trt = install_fake_tensorrt(monkeypatch, tmp_path / "cache")
    trt.miscompute = lambda output: -output if output.shape[1] > 100 else output
    checks = list(
        backend_trial.run(shutil.copytree(FIXTURES / "v1/engine", tmp_path / "engine"), "tensorrt", True)
    )
    assert [check.name for check in checks if not check.passed] == ["200 frames"]
    findings = [diagnosis.Finding("tensorrt", checks=tuple(checks))]
    monkeypatch.setattr(diagnosis, "try_backends", lambda *_: findings)
    assert cli("doctor", "--test", status=1).stdout.count("FAILED") == 1


def test_a_read_that_takes_a_tenth_of_the_clips_length_has_a_real_time_factor_of_a_tenth(monkeypatch):
    ticks = count(step=0.3)
    monkeypatch.setattr(stages, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    (length,) = stages.measure("grid-tiny-1", "cpu", None, [str(CLIP)], runs=1)["lengths"]
    assert (length["seconds"], length["stages"]["end to end"]["p50"]) == (3, 300)
    assert length["real-time factor"] == pytest.approx(0.1)


def test_bench_writes_a_table_json_and_a_plot(tmp_path):
    out = tmp_path / "bench"
    table = cli("bench", "--backend", "cpu", "--seconds", 1, "--runs", 3, "--out", out).stdout
    report = json.loads((out / "bench.json").read_text())
    (result,) = report["results"]
    (length,) = result["lengths"]
    assert list(length["stages"]) == ["decode", "track", "crop", "network", "search", "end to end"]
    rows = {line[:16].strip(): line[16:].split() for line in table.splitlines()}
    for stage, times in length["stages"].items():
        assert list(map(float, rows[stage])) == pytest.approx(list(times.values()), abs=0.06)
    assert all(0 < one["p50"] <= one["p95"] <= one["p99"] for one in length["stages"].values())
    assert length["seconds"] == 1 and "x real time" in table
    assert report["hardware"]["processor"] in table and "onnxruntime" in table
    assert len(ElementTree.parse(out / "bench.svg").getroot()) > 10


def test_bench_compares_engines_with_the_first_and_names_an_absent_backend_once(monkeypatch, tmp_path):
    def measure(engine, backend, videos, job):
        if backend != "cpu":
            raise BackendError(f"the {backend} backend cannot start")
        network = {"grid-tiny-1": 20, "grid-tiny-2": 8}[engine]
        medians = dict.fromkeys(stages.STAGES, 1) | {"network": network, "end to end": network + 40}
        times = {stage: dict.fromkeys(("p50", "p95", "p99"), median) for stage, median in medians.items()}
        result = {"engine": engine, "backend": backend, "precision": "fp32", "prompt swap ms": times["crop"]}
        lengths = [{"seconds": 1, "real-time factor": 0.1, "stages": times}]
        return result | {"lengths": lengths, "cold start s": 1, "peak memory MB": 1}

    monkeypatch.setattr(runner, "_measure", measure)
    engines = ("--engine", "grid-tiny-1", "--engine", "grid-tiny-2")
    table = cli("bench", *engines, "--seconds", 1, "--out", tmp_path / "bench").stdout
    ratios = " ".join(table.partition("Speed against grid-tiny-1")[2].split())
    assert "grid-tiny-2, fp32, cpu network 2.50x at 1 s end to end 1.25x at 1 s" in ratios
    assert table.count("the cuda backend") == table.count("the tensorrt backend") == 1

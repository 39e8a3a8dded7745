"""`vsr-sdk doctor` and `vsr-sdk bench`."""

import json
from xml.etree import ElementTree

import pytest

from helpers import cli
from vsr_sdk import device
from vsr_sdk.bench.stages import STAGES
from vsr_sdk.cli import diagnosis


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


def test_doctor_tries_each_backend(reader):
    report = json.loads(cli("doctor", "--format", "json").stdout)
    findings = {one["subject"]: one for one in report["findings"]}
    assert report["auto"] == reader.backend and findings["cpu"]["problem"] is None
    assert all(
        bool(findings[name]["problem"]) == bool(findings[name]["fix"]) for name in ("cuda", "tensorrt")
    )


def test_bench_writes_a_table_json_and_a_plot(tmp_path):
    out = tmp_path / "bench"
    table = cli("bench", "--backend", "cpu", "--seconds", 1, "--runs", 3, "--out", out).stdout
    report = json.loads((out / "bench.json").read_text())
    (result,) = report["results"]
    (length,) = result["lengths"]
    assert list(length["stages"]) == list(STAGES) and all(stage in table for stage in STAGES)
    assert all(0 < one["p50"] <= one["p95"] <= one["p99"] for one in length["stages"].values())
    assert length["real-time factor"] == pytest.approx(length["stages"]["end to end"]["p50"] / 1000)
    assert report["hardware"]["processor"] in table and "onnxruntime" in table
    assert len(ElementTree.parse(out / "bench.svg").getroot()) > 10

"""An exported attention decoder on the GPU backends, with a CPU playing the GPU."""

import shutil

import pytest

from fake_gpu import install_fake_cuda_provider, install_fake_tensorrt
from vsr_runtime.inference.backends import probe
from vsr_runtime.inference.engine import Engine
from vsr_sdk import LipClip, Recognizer


@pytest.fixture
def trt(monkeypatch, tmp_path):
    return install_fake_tensorrt(monkeypatch, tmp_path / "cache")


def test_a_decoder_network_runs_in_buckets_on_both_gpu_backends(trt, small_engine, tmp_path, monkeypatch):
    install_fake_cuda_provider(monkeypatch)
    engine = Engine(shutil.copytree(small_engine("conformer"), tmp_path / "copy"), "tensorrt")
    on_cpu, manifest = Engine(engine.folder, "cpu").graphs, engine.manifest
    for graphs in (engine.graphs, Engine(engine.folder, "cuda").graphs):
        assert probe.difference(graphs, on_cpu, manifest) < 1e-4


def test_warming_up_prepares_what_a_search_will_need(trt, small_engine, tmp_path):
    folder = shutil.copytree(small_engine("conformer"), tmp_path / "copy")
    reader = Recognizer(folder, backend="tensorrt", grammar="(a|b|c) (d|e|f|g) (h|i|j|k|l)", reject=False)
    reader.warmup(1)
    contexts = trt.contexts
    assert reader.read(LipClip(probe.moving_pattern(20, (96, 96)))).text and trt.contexts == contexts

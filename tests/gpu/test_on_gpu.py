"""Runs on real hardware, and skips only without a GPU or the backend's package. The last test exports."""

import shutil

import numpy as np
import pytest

from helpers import CLIP, FAMILIES, FIXTURES, SAID
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.inference.backends import choice, driver, probe, tensorrt_library
from vsr_sdk import LipClip, Recognizer, device


@pytest.fixture(scope="module", params=["cuda", "tensorrt"])
def backend(request):
    if not driver.has_gpu():
        pytest.skip("there is no NVIDIA GPU")
    if request.param == "tensorrt" and not tensorrt_library.installed_modules():
        pytest.skip("TensorRT is not installed")
    # By the package's name: a GPU build that the CPU build has overwritten is a failure.
    if request.param == "cuda" and "onnxruntime-gpu" not in device.versions():
        pytest.skip("onnxruntime-gpu is not installed")
    return request.param


def test_a_clip_is_read_and_users_stay_apart_at_every_length(backend, lips):
    readers = [Recognizer(backend=name) for name in (backend, "cpu")]
    prompt = FIXTURES / "v1/grid-tiny-1.npz"
    assert readers[0].backend == backend and readers[0].with_prompt(prompt).read(CLIP).text == SAID
    for frames in (7, 75, 75, 400, 33):
        clip = LipClip(np.resize(lips.crops, (frames, 96, 96)))
        for user in (prompt, None):
            ours, theirs = (np.exp(reader.with_prompt(user).log_probs(clip)) for reader in readers)
            assert np.abs(ours - theirs).max() < 0.02


def assert_agrees_with_the_cpu(folder, backend, tmp_path):
    folder = shutil.copytree(folder, tmp_path / "engine")
    manifest = read_manifest(folder)
    graphs, on_cpu = choice.start(folder, manifest, backend), probe.reference(folder, manifest)
    for frames in (41, 130, 9):
        crops = probe.moving_pattern(frames, manifest.crop.shape)
        assert probe.difference(graphs, on_cpu, manifest, crops) <= probe.TOLERANCES[manifest.precision]


def test_the_built_in_engine_agrees_with_the_cpu(backend, tmp_path):
    assert_agrees_with_the_cpu(find_engine(None), backend, tmp_path)


@pytest.mark.parametrize("stored", ["engine", "attention/engine", "llm/engine"])
def test_each_stored_engine_agrees_with_the_cpu(backend, stored, tmp_path):
    assert_agrees_with_the_cpu(FIXTURES / "v1" / stored, backend, tmp_path)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_network_and_precision_agrees_with_the_cpu(backend, small_engine, family, precision, tmp_path):
    assert_agrees_with_the_cpu(small_engine(family, precision), backend, tmp_path)

"""Buckets, buffers, prompt swaps, plans and CUDA's errors, with a CPU playing the GPU."""

import gc
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_gpu import FakeCuda, Status, install_fake_tensorrt
from helpers import FIXTURES, cli
from vsr_runtime.inference.backends import onnx_cuda, probe
from vsr_runtime.inference.backends.buckets import FRAMES, bucket_for
from vsr_runtime.limits import MAX_FRAMES
from vsr_runtime.onnx_session import open_session
from vsr_sdk import BackendError, LipClip, Recognizer

PROMPT = FIXTURES / "v1/prompt.npz"


@pytest.fixture
def trt(monkeypatch, tmp_path):
    return install_fake_tensorrt(monkeypatch, tmp_path / "cache")


@pytest.fixture
def engine(tmp_path):
    return shutil.copytree(FIXTURES / "v1/engine", tmp_path / "engine")


def clip_of(frames):
    return LipClip(probe.moving_pattern(frames, (96, 96)))


def assert_alike(reader, engine, prompt, frames):
    expected = Recognizer(engine, prompt, backend="cpu").log_probs(clip_of(frames))
    assert reader.log_probs(clip_of(frames)) == pytest.approx(expected, abs=1e-4)


@given(st.integers(1, MAX_FRAMES))
def test_a_bucket_holds_the_clip_and_wastes_little(frames):
    assert frames <= bucket_for(frames, FRAMES) <= max(1.5 * frames, FRAMES[0])


def test_auto_takes_tensorrt_and_every_length_and_user_reads_as_on_the_cpu(trt, engine):
    base = Recognizer(engine)
    assert base.backend == "tensorrt"
    for frames in (5, 32, 33, 200, 30, 47):
        assert_alike(base.with_prompt(PROMPT), engine, PROMPT, frames)
        assert_alike(base, engine, None, frames)


def test_a_warm_reader_only_copies_the_clip_and_launches_a_graph(trt, engine):
    reader = Recognizer(engine, PROMPT, backend="tensorrt")
    reader.warmup(4)
    before = (trt.enqueued, trt.contexts, trt.cuda.calls["cudaMalloc"])
    for frames in (20, 75, 100):
        trt.cuda.uploads.clear()
        reader.log_probs(clip_of(frames))
        assert trt.cuda.uploads == [bucket_for(frames, FRAMES) * 96 * 96, 256]
    trt.cuda.uploads.clear()
    reader.with_prompt(None).log_probs(clip_of(75))
    assert len(trt.cuda.uploads) == 3
    assert (trt.enqueued, trt.contexts, trt.cuda.calls["cudaMalloc"]) == before and len(trt.builds) == 1


def test_threads_that_share_the_gpu_never_mix_users_up(trt, engine):
    base = Recognizer(engine)
    jobs = [(one, clip_of(frames)) for one in (base, base.with_prompt(PROMPT)) for frames in (9, 40)] * 5
    alone = [reader.log_probs(clip) for reader, clip in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(lambda job: job[0].log_probs(job[1]), jobs), alone))


def test_all_memory_is_given_back(trt, engine):
    Recognizer(engine).warmup(2)
    gc.collect()
    assert trt.cuda.calls["cudaMalloc"] > 5 and not trt.cuda.blocks


def test_a_plan_is_built_once_and_again_when_damaged_stale_or_for_another_gpu(trt, engine):
    assert "agrees with the CPU on the Test GPU" in cli("build", engine).stdout
    Recognizer(engine, backend="tensorrt")
    assert trt.builds == [b""]
    next(engine.glob("*.plan")).write_bytes(b"cut")
    Recognizer(engine, backend="tensorrt")
    trt.stale = 1
    Recognizer(engine, backend="tensorrt")
    trt.cuda.name = b"Another GPU"
    Recognizer(engine, backend="tensorrt")
    trt.__version__ = "11.0.0"
    Recognizer(engine, backend="tensorrt")
    assert trt.builds == [b"", b"timings", b"timings", b"", b""]


def test_the_built_in_engines_plan_goes_to_the_users_cache(trt, tmp_path):
    assert str(tmp_path / "cache/vsr-sdk") in cli("build").stdout


@pytest.mark.parametrize("fault", [lambda out: np.roll(out, 1, axis=-1), lambda out: out * np.nan])
def test_a_plan_that_differs_from_the_cpu_is_refused(trt, engine, fault):
    trt.miscompute = fault
    with pytest.raises(BackendError, match="differs from the CPU"):
        Recognizer(engine, backend="tensorrt")
    enqueued, trt.miscompute = trt.enqueued, lambda output: output
    with pytest.warns(UserWarning, match="without TensorRT.*differs"):
        assert Recognizer(engine).backend != "tensorrt" and trt.enqueued == enqueued
    cli("build", engine)
    assert Recognizer(engine).backend == "tensorrt"


@pytest.mark.parametrize(
    ("function", "status", "message"),
    [
        ("cudaMalloc", Status.cudaErrorMemoryAllocation, "memory is full"),
        ("cudaMemcpyAsync", Status.cudaErrorIllegalAddress, "cudaMemcpyAsync gave cudaErrorIllegalAddress"),
    ],
)
def test_a_cuda_error_is_named_and_the_next_call_is_right(trt, engine, function, status, message):
    reader = Recognizer(engine, PROMPT)
    trt.cuda.failures[function] = status
    with pytest.raises(BackendError, match=message):
        reader.log_probs(clip_of(90))
    trt.cuda.failures.clear()
    assert_alike(reader, engine, PROMPT, 90)


def test_without_a_device_tensorrt_is_an_error_and_auto_moves_on(trt, engine):
    trt.cuda.failures["cudaGetDeviceCount"] = Status.cudaErrorNoDevice
    with pytest.raises(BackendError, match="no NVIDIA GPU"):
        Recognizer(engine, backend="tensorrt")
    assert "only on its GPU" in cli("build", engine, status=1).stderr
    assert Recognizer(engine).backend != "tensorrt"


def test_a_plan_that_cannot_be_recorded_runs_without_a_cuda_graph(trt, engine):
    trt.cuda.failures["cudaStreamEndCapture"] = Status.cudaErrorStreamCaptureInvalidated
    assert_alike(Recognizer(engine, backend="tensorrt"), engine, None, 41)
    assert not trt.cuda.calls["cudaGraphLaunch"]


def test_a_cuda_session_that_fell_back_to_the_cpu_is_an_error(monkeypatch, engine):
    monkeypatch.setattr(onnx_cuda, "is_installed", lambda: True)
    monkeypatch.setattr(onnx_cuda, "open_session", lambda graph, _: open_session(graph))
    with pytest.raises(BackendError, match="cannot start CUDA"):
        Recognizer(engine, backend="cuda")


def test_every_cuda_call_exists_in_cuda_python():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    names = [name.lstrip("_") for name in vars(FakeCuda) if name.lstrip("_").startswith("cuda")]
    assert len(names) > 15 and [name for name in names if not hasattr(runtime, name)] == []
    assert {status.name for status in Status} <= {status.name for status in runtime.cudaError_t}

"""Buckets, buffers, prompt swaps, plans and CUDA's errors, with a CPU playing the GPU."""

import copy
import gc
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_gpu import FakeCuda, Status, install_fake_cuda_provider, install_fake_driver, install_fake_tensorrt
from helpers import FIXTURES, cli
from vsr_runtime.formats.manifest import read_manifest
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends import buckets, choice, cpu, onnx_cuda, plan_builder, probe
from vsr_runtime.inference.backends.buckets import FRAMES, bucket_for
from vsr_runtime.inference.engine import Engine
from vsr_runtime.inference.kv_cache import KvCache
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
        assert trt.cuda.uploads == [bucket_for(frames, FRAMES) * 96 * 96, 4]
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


def test_changing_user_on_the_cpu_starts_no_session(engine, monkeypatch):
    base, clip = Recognizer(engine, backend="cpu"), clip_of(12)
    monkeypatch.setattr(cpu, "open_session", lambda *_, **__: pytest.fail("a session was started"))
    assert not np.allclose(base.with_prompt(PROMPT).log_probs(clip), base.log_probs(clip))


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
    with pytest.warns(UserWarning, match="cpu backend.*differs.*until `vsr-sdk build`"):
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
    with pytest.warns(UserWarning, match="tensorrt cannot start.*no NVIDIA GPU"):
        assert Recognizer(engine).backend != "tensorrt"


def test_a_plan_that_cannot_be_recorded_runs_without_a_cuda_graph(trt, engine):
    trt.cuda.failures["cudaStreamEndCapture"] = Status.cudaErrorStreamCaptureInvalidated
    with pytest.warns(UserWarning, match="without CUDA graphs.*StreamCaptureInvalidated"):
        assert_alike(Recognizer(engine, backend="tensorrt"), engine, None, 41)
    assert not trt.cuda.calls["cudaGraphLaunch"]


def test_a_cuda_session_that_fell_back_to_the_cpu_is_an_error(monkeypatch, engine):
    monkeypatch.setattr(onnx_cuda, "is_installed", lambda: True)
    monkeypatch.setattr(onnx_cuda, "open_session", lambda graph, _: open_session(graph))
    with pytest.raises(BackendError, match="cannot start CUDA"):
        Recognizer(engine, backend="cuda")


def test_tensorrt_is_not_allowed_tf32(trt, engine):
    clip = clip_of(32)
    ours, theirs = (Recognizer(engine, backend=name).log_probs(clip) for name in ("tensorrt", "cpu"))
    assert np.array_equal(ours, theirs)


def test_the_longest_clip_is_within_the_plans_profile(trt, engine):
    assert_alike(Recognizer(engine, backend="tensorrt"), engine, None, MAX_FRAMES)


def test_a_shape_outside_the_plans_profile_is_an_error(trt, engine, monkeypatch):
    monkeypatch.setitem(plan_builder.RANGES, "crops", [(32, 48, 64)])
    with pytest.raises(BackendError, match="cannot take inputs of shapes"):
        Recognizer(engine, backend="tensorrt").log_probs(clip_of(65))


def test_a_varying_input_without_a_profile_does_not_build(trt, engine, monkeypatch):
    monkeypatch.delitem(plan_builder.RANGES, "crops")
    with pytest.raises(BackendError, match="cannot build"):
        Recognizer(engine, backend="tensorrt")


def test_shorter_clips_take_no_more_memory_and_longer_ones_keep_their_contexts(trt, engine):
    reader = Recognizer(engine, backend="tensorrt")
    reader.log_probs(clip_of(128))
    held = set(trt.cuda.blocks)
    for frames in (20, 64, 96):
        reader.log_probs(clip_of(frames))
    assert set(trt.cuda.blocks) == held
    reader.log_probs(clip_of(200))
    contexts = trt.contexts
    assert_alike(reader, engine, None, 64)
    assert trt.contexts == contexts


def test_cuda_runs_without_tf32_and_is_probed_once_for_each_gpu(trt, engine, monkeypatch):
    options, probes, difference = install_fake_cuda_provider(monkeypatch), [], probe.difference
    monkeypatch.setattr(probe, "difference", lambda *given: probes.append(1) or difference(*given))
    for name in (b"One", b"One", b"Another"):
        trt.cuda.name = name
        assert_alike(Recognizer(engine, PROMPT, backend="cuda"), engine, PROMPT, 70)
    assert len(probes) == 2 and {given["use_tf32"] for given in options} == {"0"}


def test_cuda_that_differs_from_the_cpu_is_refused(trt, engine, monkeypatch):
    install_fake_cuda_provider(monkeypatch)
    run = onnx_cuda.BoundSession.run
    monkeypatch.setattr(onnx_cuda.BoundSession, "run", lambda *given: [-out for out in run(*given)])
    with pytest.raises(BackendError, match=r"ONNX Runtime .* on the Test GPU \(sm_87\) differs from the CPU"):
        Recognizer(engine, backend="cuda")


def test_auto_says_why_it_leaves_a_gpu_unused_unless_the_gpu_is_hidden(engine, monkeypatch):
    install_fake_driver(monkeypatch)
    with pytest.warns(UserWarning, match="cpu backend, as no GPU backend is installed"):
        assert Recognizer(engine).backend == "cpu"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        Recognizer(engine, backend="cpu")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        Recognizer(engine)


def test_auto_on_cuda_warns_only_if_an_installed_tensorrt_failed(trt, engine, monkeypatch):
    install_fake_cuda_provider(monkeypatch)
    trt.cuda.failures["cudaGetDeviceCount"] = Status.cudaErrorInsufficientDriver
    with pytest.warns(UserWarning, match="cuda backend, as tensorrt cannot start.*too old"):
        assert Recognizer(engine).backend == "cuda"
    install_fake_driver(monkeypatch)
    install_fake_cuda_provider(monkeypatch)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert Recognizer(engine).backend == "cuda"


def start_search(graphs, manifest, frames=20):
    encoding = graphs.encode(probe.moving_pattern(frames, (96, 96)), fill_slots(manifest.slots, {}))
    return KvCache(encoding.text_model)


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
@pytest.mark.parametrize("kind", ["attention", "llm"])
def test_searches_and_their_copies_take_turns_on_the_device_and_score_as_on_the_cpu(
    trt, monkeypatch, tmp_path, kind, backend
):
    install_fake_cuda_provider(monkeypatch)
    folder = shutil.copytree(FIXTURES / "v1" / kind / "engine", tmp_path / "engine")
    manifest, rng = read_manifest(folder), np.random.default_rng(0)
    both = choice.start(folder, manifest, backend), probe.reference(folder, manifest)
    searches = [[start_search(graphs, manifest, frames) for graphs in both] for frames in (20, 70)]
    for step, beam in enumerate((3, 20, 20, 2, 50, 50, 50, 50, 5, 1, 17)):
        if step == 3:
            searches.append(list(map(copy.copy, searches[0])))
        for ours, theirs in searches:
            parents, tokens = rng.integers(len(ours.log_probs), size=beam), rng.integers(50, size=beam)
            for cache in (ours, theirs):
                cache.extend(parents.tolist(), tokens.tolist())
            assert ours.log_probs == pytest.approx(theirs.log_probs, abs=1e-3)


def test_keys_and_values_never_cross_to_the_host_and_a_second_search_allocates_nothing(trt, tmp_path):
    engine = Engine(shutil.copytree(FIXTURES / "v1/attention/engine", tmp_path / "engine"), "tensorrt")
    for _ in range(2):
        allocations = trt.cuda.calls["cudaMalloc"]
        cache = start_search(engine.graphs, engine.manifest)
        cache.extend([0] * 16, range(16))
        for _ in range(6):
            trt.cuda.uploads.clear(), trt.cuda.downloads.clear()
            cache.extend(range(16), range(16))
        scores = cache.log_probs
        del cache
    tokens, mask = 16 * 4, 16 * (buckets.PAST_TOKENS[1] + 16) * 4
    assert trt.cuda.uploads == [tokens, tokens, mask] and trt.cuda.downloads == [scores.nbytes]
    assert trt.cuda.calls["cudaMalloc"] == allocations


def test_every_cuda_call_exists_in_cuda_python():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    names = [name.lstrip("_") for name in vars(FakeCuda) if name.lstrip("_").startswith("cuda")]
    assert len(names) > 15 and [name for name in names if not hasattr(runtime, name)] == []
    assert {status.name for status in Status} <= {status.name for status in runtime.cudaError_t}

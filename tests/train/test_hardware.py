import pytest
import torch

from helpers import ENROLL, labelled_folder, rows_of
from vsr_sdk import TrainingError, enroll
from vsr_train import hardware
from vsr_train.hardware import Hardware, explaining_out_of_memory
from vsr_train.networks.lip_reader import LipReader


def failing_with(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def listed_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(hardware, "has_usable_gpu", hardware.has_usable_gpu.__wrapped__)


def test_a_gpu_that_runs_a_kernel_is_used(listed_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    assert Hardware.best() == Hardware(torch.device("cuda"), torch.float16)


def test_a_gpu_without_kernels_is_named_and_the_cpu_is_used(listed_gpu, monkeypatch):
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore")
    monkeypatch.setattr(torch, "ones", failing_with(error))
    with pytest.warns(UserWarning, match=r"cannot run on this GPU \(CUDA error: no kernel image.*device\)"):
        assert Hardware.best().device.type == "cpu"


def test_a_gpu_that_is_full_from_the_start_is_not_called_unsupported(listed_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", failing_with(RuntimeError("CUDA error: out of memory")))
    with pytest.raises(TrainingError, match="ran out of memory"):
        Hardware.best()


def test_only_a_lack_of_memory_is_explained_as_one():
    with pytest.raises(TrainingError, match="memory during a task"), explaining_out_of_memory("a task"):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
    with pytest.raises(RuntimeError, match="shapes"), explaining_out_of_memory("a task"):
        raise RuntimeError("shapes cannot be multiplied")


def test_enrolment_on_a_full_gpu_says_so_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(LipReader, "forward", failing_with(torch.OutOfMemoryError("CUDA out of memory.")))
    with pytest.raises(TrainingError, match=r"ran out of memory during enrolment.*CUDA_VISIBLE_DEVICES"):
        enroll(labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:5]), tmp_path / "prompt.npz")
    assert not (tmp_path / "prompt.npz").exists()

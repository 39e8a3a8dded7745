"""Finds and opens someone else's PyTorch checkpoint, without running anything in it."""

import pickle
import warnings
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from vsr_runtime.errors import BackboneError
from vsr_train.backbones.hub import downloading, is_repository
from vsr_train.backbones.subword_files import LFS_POINTER

SETTINGS_FILE = "model.json"
_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".safetensors")
_MAX_BYTES = 16 << 30
_AGAIN = "Download it again."


def find_checkpoint(source: str) -> Path:
    """A file, a folder with one checkpoint, or a Hugging Face repository: owner/name or owner/name/file."""
    path, parts = Path(source), PurePosixPath(source).parts
    if path.is_file():
        return path
    if path.is_dir():
        return path / _only_checkpoint(source, [entry.name for entry in path.iterdir()])
    repository = "/".join(parts[:2])
    if not is_repository(repository) or repository.endswith(_SUFFIXES):
        raise BackboneError(f"{source}: there is no such file. Check the path.")
    from huggingface_hub import hf_hub_download, list_repo_files

    with downloading(repository, BackboneError):
        names = list_repo_files(repository)
    name = "/".join(parts[2:]) or _only_checkpoint(source, names)
    with downloading(source, BackboneError):
        if (settings := str(PurePosixPath(name).with_name(SETTINGS_FILE))) in names:
            hf_hub_download(repository, settings)
        return Path(hf_hub_download(repository, name))


def _only_checkpoint(source: str, names: list[str]) -> str:
    found = sorted(name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith("."))
    if not found:
        raise BackboneError(f"{source}: there is no checkpoint here (a {', '.join(_SUFFIXES)} file).")
    if len(found) > 1:
        raise BackboneError(
            f"{source}: there are {len(found)} checkpoints. Name one, as in {source}/{found[0]}."
        )
    return found[0]


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    try:
        _check_opening(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if path.suffix.lower() == ".safetensors":
                return safetensors.torch.load_file(path)
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise BackboneError(f"{path}: cannot open the file ({error.strerror}).") from error
    except pickle.UnpicklingError as error:
        raise BackboneError(
            f"{path}: the file is damaged, or holds more than weights and could run code. "
            "Use the published file, which is a bare state dict."
        ) from error
    except (RuntimeError, EOFError, OSError, ValueError, IndexError, safetensors.SafetensorError) as error:
        raise BackboneError(f"{path}: the checkpoint is truncated or damaged. {_AGAIN}") from error
    return _state_dict(stored, path)


def _check_opening(path: Path) -> None:
    with path.open("rb") as file:
        opening = file.read(200)
    if path.stat().st_size > _MAX_BYTES:
        raise BackboneError(f"{path}: the file is over the limit of {_MAX_BYTES >> 30} GB.")
    if not opening:
        raise BackboneError(f"{path}: the file is empty. {_AGAIN}")
    if opening.startswith(LFS_POINTER):
        raise BackboneError(f"{path}: this is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    if opening.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise BackboneError(f"{path}: this is a web page, not the weights. Download the file in a browser.")
    if path.suffix.lower() == ".safetensors" or opening.startswith(b"\x80"):
        return
    if not opening.startswith(b"PK"):
        raise BackboneError(f"{path}: this is not a PyTorch checkpoint. Check the path.")
    if not zipfile.is_zipfile(path):
        raise BackboneError(f"{path}: the checkpoint is truncated at {path.stat().st_size:,} bytes. {_AGAIN}")
    with zipfile.ZipFile(path) as archive:
        if not any(name.endswith("data.pkl") for name in archive.namelist()):
            raise BackboneError(f"{path}: this is a zip archive. Unpack it, and name the checkpoint inside.")


def _state_dict(stored: Any, path: Path) -> dict[str, Tensor]:
    """Training runs wrap theirs, as Lightning does."""
    if isinstance(stored, dict) and isinstance(stored.get("state_dict"), dict):
        stored = {str(key).removeprefix("model."): weight for key, weight in stored["state_dict"].items()}
    if not isinstance(stored, dict) or not all(isinstance(weight, Tensor) for weight in stored.values()):
        raise BackboneError(f"{path}: this is not a state dict of named weights. Check the path.")
    return {str(key): weight for key, weight in stored.items()}


def renamed(
    stored: dict[str, Tensor], our_name: Callable[[str], str | None], path: Path
) -> dict[str, Tensor]:
    """Under our names, in float32."""
    weights = {}
    for key, weight in stored.items():
        if (name := our_name(key)) is None or name in weights:
            raise BackboneError(f"{path}: {key} has no place in this network. Is it another model?")
        if not weight.isfinite().all():
            raise BackboneError(f"{path}: {key} holds NaN or infinite values. {_AGAIN}")
        # A copy, because tensors that shared memory in the file cannot be stored again.
        kind = torch.float32 if weight.is_floating_point() else weight.dtype
        weights[name] = weight.detach().to(kind, copy=True, memory_format=torch.contiguous_format)
    return weights


def load_strictly(network: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    def refuse(problem: str, names: Iterable[str]) -> None:
        if found := sorted(names):
            raise BackboneError(
                f"{path}: {len(found)} tensors are {problem}, such as {found[0]}. Is it another model?"
            )

    wanted = network.state_dict()
    refuse("missing", wanted.keys() - weights.keys())
    refuse("left over", weights.keys() - wanted.keys())
    refuse("of the wrong shape", (name for name in wanted if weights[name].shape != wanted[name].shape))
    network.load_state_dict(weights, assign=True)

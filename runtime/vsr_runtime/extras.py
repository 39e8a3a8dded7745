"""Optional parts of the package, and what to say when one is missing."""

from collections.abc import Sequence
from importlib.util import find_spec

from vsr_runtime.errors import MissingExtraError

_MODULES = {
    "train": ("torch", "safetensors", "onnx", "onnxscript", "matplotlib", "huggingface_hub"),
    "llm": ("transformers", "tokenizers"),
    "transcribe": ("transformers", "torch"),
    "prepare": ("torch",),
}


def has(extra: str, only: Sequence[str] = ()) -> bool:
    return all(find_spec(module) for module in only or _MODULES[extra])


def how_to_add(extra: str) -> str:
    return f'Run `pip install ".[{extra}]"` in the vsr-sdk checkout.'


def require(extra: str, purpose: str, only: Sequence[str] = ()) -> None:
    """`only` names the part of the extra that this purpose needs."""
    if not has(extra, only):
        raise MissingExtraError(f"{purpose} needs the extra vsr-sdk[{extra}]. {how_to_add(extra)}")

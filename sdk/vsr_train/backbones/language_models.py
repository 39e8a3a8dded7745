"""A Hugging Face causal language model: opened by name or from a backbone, and stored in one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vsr_runtime import extras
from vsr_runtime.errors import BackboneError
from vsr_runtime.formats.manifest import LLM_TOKENIZER_FILE
from vsr_runtime.text.llm_tokenizer import LlmTokenizer
from vsr_train.backbones.hub import quiet_transformers, snapshot
from vsr_train.networks.config import LanguageModelConfig

# One example shows a frozen model, of any size and without a chat format, what to write and where to stop.
_INSTRUCTION = "Lips: . we we go home home .\nText: we go home\nLips:"
_CUE, _END = "\nText:", "\n"


@dataclass(frozen=True)
class LanguageModel:
    network: Any
    folder: Path
    tokenizer: LlmTokenizer

    @property
    def files(self) -> list[Path]:
        """All that opens it again, and its terms."""
        return sorted(path for path in self.folder.iterdir() if path.is_file() and _belongs(path.name))

    def config(self, name: str) -> LanguageModelConfig:
        start = getattr(self.network.config, "bos_token_id", None)
        instruction = [*([] if start is None else [start]), *self.tokenizer.encode_text(_INSTRUCTION)]
        cue, end = map(self.tokenizer.encode_after_word, (_CUE, _END))
        if len(end) != 1:
            raise BackboneError(f"{name}: its tokenizer has no token for a new line. Choose another model.")
        return LanguageModelConfig(name=name, instruction=tuple(instruction), cue=tuple(cue), end=end[0])


_PATTERNS = ("config.json", LLM_TOKENIZER_FILE, "model*.safetensors*", "LICENSE*", "README.md")


def _belongs(name: str) -> bool:
    return any(Path(name).match(pattern) for pattern in _PATTERNS)


def open_language_model(source: str | os.PathLike[str]) -> LanguageModel:
    """From a folder or a Hugging Face repository. Only safetensors are read, and none of its code is run."""
    extras.require("llm", "A language-model decoder")
    from transformers import AutoModelForCausalLM

    folder = snapshot(source, _PATTERNS, BackboneError)
    try:
        with quiet_transformers():
            network, report = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        tokenizer = LlmTokenizer((folder / LLM_TOKENIZER_FILE).read_bytes())
    except Exception as error:  # transformers, safetensors and tokenizers share no narrower class
        raise BackboneError(
            f"{source}: this is no causal language model with safetensors weights and a {LLM_TOKENIZER_FILE} "
            f"({str(error).strip().splitlines()[0]}). Choose another model."
        ) from error
    if report["missing_keys"]:
        raise BackboneError(f"{source}: its weights are not a causal language model's. Choose another model.")
    return LanguageModel(network, folder, tokenizer)

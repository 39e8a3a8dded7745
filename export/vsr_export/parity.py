"""Checks that exported graphs compute what their PyTorch network does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import ExportError
from vsr_runtime.formats.manifest import GRAPH_FILE, Slot
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.backends.probe import random_tensors
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.inference.kv_cache import KvCache
from vsr_train.backbones.backbone import Backbone
from vsr_train.methods.recipe import Recipe
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.networks.lip_reader import LipReader

TOLERANCE = 2e-3
LENGTHS = (1, 7, 40, 75, 201)
_PADDING_FRAMES = 9
_TEXT_TOKENS = 3
# Large enough to change the result, and small enough that rounding does not decide it.
_PROMPT_STRENGTH = 2.0
# LoRA's two factors multiply, layer after layer. Any larger, they saturate attention and amplify rounding.
_LORA_STRENGTH = 1.0


def check_parity(folder: Path, backbone: Backbone, recipe: Recipe) -> float:
    """The largest difference in any log-probability. Raises if it is over the tolerance."""
    network = backbone.network
    names = (GRAPH_FILE, *network.decoder.spec.graphs) if network.decoder else (GRAPH_FILE,)
    graphs = Graphs(
        "cpu", [CpuSession(folder / name) for name in names], network.decoder_spec, network.frame_outputs
    )
    rng = np.random.default_rng(0)
    slots = recipe.slots(network)
    empty = fill_slots(slots, {})
    prompt = fill_slots(slots, _random_prompt(slots))
    hooks = recipe.bind({name: torch.from_numpy(value) for name, value in prompt.items()})
    worst = 0.0
    for length in LENGTHS:
        padded = rng.integers(0, 256, (length + _PADDING_FRAMES, *network.config.crop.shape), np.uint8)
        crops, text = padded[:length], rng.integers(len(backbone.text_tokenizer), size=_TEXT_TOKENS).tolist()
        prompted = _in_pytorch(network, crops, hooks, text)
        for case, encoding, expected in (
            ("without a prompt", graphs.encode(crops, empty), _in_pytorch(network, crops, NO_HOOKS, text)),
            ("with a prompt", graphs.encode(crops, prompt), prompted),
            ("padded to a greater length", graphs.encode(padded, prompt, length), prompted),
        ):
            difference = _difference(_from_graphs(encoding, text), expected)
            if not difference <= TOLERANCE:
                raise ExportError(
                    f"{backbone.folder}: at {length} frames, {case}, the graph differs from PyTorch by "
                    f"{difference:.2g} (the limit is {TOLERANCE}). Nothing was written. "
                    "Upgrade torch, onnxscript and onnxruntime, and export again."
                )
            worst = max(worst, difference)
    return worst


def _random_prompt(slots: Sequence[Slot]) -> dict[str, Floats]:
    return {
        name: value * (_LORA_STRENGTH if name.endswith((".a", ".b")) else _PROMPT_STRENGTH)
        for name, value in random_tensors(slots, 1.0).items()
    }


@dataclass(frozen=True)
class _Outputs:
    log_probs: Floats
    features: Floats


def _difference(found: _Outputs, expected: _Outputs) -> float:
    """Features are not normalised, so their rounding error grows with their size."""
    scale = max(1.0, float(np.abs(expected.features).max()))
    errors = (found.log_probs - expected.log_probs, (found.features - expected.features) / scale)
    return float(np.max([np.abs(error).max() for error in errors]))


def _from_graphs(encoding: Encoding, text: list[int]) -> _Outputs:
    """The encoder's outputs, then the decoder's and language model's for each token, in a beam of two."""
    parts = [one for one in (encoding.log_probs, encoding.speech) if one is not None]
    for cache in map(KvCache, encoding.text_models):
        parts.append(cache.log_probs[0])
        for token in text:
            cache.extend([len(cache.log_probs) - 1] * 2, [0, token])
            parts.append(cache.log_probs[1])
    assert encoding.features is not None
    return _Outputs(np.concatenate([part.ravel() for part in parts]), encoding.features)


@torch.no_grad()
def _in_pytorch(network: LipReader, crops: Pixels, hooks: Hooks, text: list[int]) -> _Outputs:
    result = network(network.view_of(torch.from_numpy(crops)[None]), torch.tensor([len(crops)]), hooks)
    features, *speech = result.per_frame
    parts = [result.log_probs, *speech]
    if result.decoder_context is not None:
        parts.append(
            result.decoder_context.logits(result.decoder_context.targets([text])).log_softmax(dim=-1)
        )
    if network.decoder and (lm := network.external_lm):
        parts.append(lm.log_probs([*network.decoder.spec.before, *text]))
    return _Outputs(torch.cat([part.flatten() for part in parts]).numpy(), features[0].numpy())

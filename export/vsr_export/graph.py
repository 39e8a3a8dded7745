"""A backbone as ONNX graphs whose inputs are the clip, or the text so far, and one user's tensors."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vsr_export.onnx_file import export_module
from vsr_runtime.formats.manifest import (
    CONTEXT_OUTPUTS,
    CROPS_INPUT,
    DECODER_FILE,
    DECODER_OUTPUTS,
    GRAPH_FILE,
    LENGTH_INPUT,
    LM_FILE,
    OUTPUT,
    STEP_INPUTS,
)
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.limits import MAX_FRAMES
from vsr_train.methods.recipe import Recipe
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.lip_reader import LipReader
from vsr_train.networks.text_decoder import Step
from vsr_train.networks.transformer_lm import ExternalLm

_EXAMPLE_FRAMES = 23


class _WithPromptInputs(nn.Module):
    def __init__(self, network: LipReader, recipe: Recipe) -> None:
        super().__init__()
        self.network, self._recipe = network, recipe
        self.prompt = {name: torch.from_numpy(v) for name, v in fill_slots(recipe.slots(network), {}).items()}

    def hooks(self, prompt: list[Tensor]) -> Hooks:
        return self._recipe.bind(dict(zip(self.prompt, prompt, strict=True)))


class _Encoder(_WithPromptInputs):
    def forward(self, inputs: list[Tensor], prompt: list[Tensor]) -> tuple[Tensor, ...]:
        crops, length = inputs
        result = self.network(self.network.view_of(crops), length, self.hooks(prompt))
        if result.decoder_context is None:
            return result.log_probs, *result.per_frame
        return (
            result.log_probs,
            result.decoder_context.context,
            result.decoder_context.used,
            *result.per_frame,
        )


class _DecoderStep(_WithPromptInputs):
    def forward(self, inputs: list[Tensor], prompt: list[Tensor]) -> tuple[Tensor, Tensor]:
        assert self.network.decoder is not None
        context, used, tokens, positions, blocked, past = inputs
        step = Step(tokens=tokens, positions=positions, blocked=blocked, past=past)
        logits, present = self.network.decoder.step(context, used, step, self.hooks(prompt))
        return logits.log_softmax(dim=-1), present


class _LmStep(nn.Module):
    def __init__(self, lm: ExternalLm) -> None:
        super().__init__()
        self.network = lm.network

    def forward(self, inputs: list[Tensor], prompt: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, present = self.network(*inputs)
        return logits.log_softmax(dim=-1), present


def write_graphs(network: LipReader, recipe: Recipe, folder: Path) -> None:
    in_decoder = Recipe(tuple(part for part in recipe.parts if part[0].in_decoder))
    encoder = _Encoder(network, Recipe(tuple(part for part in recipe.parts if not part[0].in_decoder)))
    crops = torch.zeros(1, _EXAMPLE_FRAMES, *network.config.crop.shape, dtype=torch.uint8)
    clip = {CROPS_INPUT: crops, LENGTH_INPUT: torch.tensor([_EXAMPLE_FRAMES], dtype=torch.int32)}
    outputs = [OUTPUT, *(CONTEXT_OUTPUTS if network.decoder else ()), *network.frame_outputs]
    frames = torch.export.Dim("frames", max=MAX_FRAMES)
    export_module(encoder, clip, [{1: frames}, None], encoder.prompt, outputs, folder / GRAPH_FILE)
    if network.decoder is None:
        return
    with torch.no_grad():
        context, used = (
            one[0].contiguous() for one in encoder([*clip.values()], [*encoder.prompt.values()])[1:3]
        )
    inputs, axes = _step_inputs(network.decoder.spec.cache)
    inputs = dict(zip(CONTEXT_OUTPUTS, (context, used), strict=True)) | inputs
    step, rows = _DecoderStep(network, in_decoder), torch.export.Dim("rows")
    axes = [{2: rows}, {0: rows}, *axes]
    export_module(step, inputs, axes, step.prompt, DECODER_OUTPUTS, folder / DECODER_FILE)
    if lm := network.external_lm:
        inputs, axes = _step_inputs(lm.spec.cache, without="positions")
        export_module(_LmStep(lm), inputs, axes, {}, DECODER_OUTPUTS, folder / LM_FILE)


def _step_inputs(cache: tuple[int, int, int], without: str = "") -> tuple[dict[str, Tensor], list[Any]]:
    """An example of each input of a search's step, and its dynamic axes."""
    (layers, heads, width), new, old = cache, 4, 7
    tokens, count = torch.arange(new, dtype=torch.int32), torch.export.Dim("new")
    examples = (
        (tokens, {0: count}),
        (tokens.clone(), {0: count}),
        (torch.zeros(new, old + new), {0: count, 1: torch.export.Dim.AUTO}),
        (torch.zeros(layers, heads, old, width), {2: torch.export.Dim("old")}),
    )
    named = {name: one for name, one in zip(STEP_INPUTS, examples, strict=True) if name != without}
    return {name: tensor for name, (tensor, _) in named.items()}, [axes for _, axes in named.values()]

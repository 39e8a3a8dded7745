"""Fits the projector between a frozen encoder and a frozen language model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vsr_runtime.decoding.alignment import align_tokens, word_slices, word_spans
from vsr_train.backbones.backbone import Model
from vsr_train.data.batches import Batch
from vsr_train.data.training_clip import TrainingClip
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.networks.llm_decoder import LlmDecoder
from vsr_train.training.objective import Objective

_WARM_START_CLIPS = 300
_RIDGE = 0.01
_SILENCE = " ."


class ProjectorObjective(Objective):
    """The language model's cross-entropy on the text."""

    def __init__(self, model: Model, takes: Sequence[TrainingClip], fresh: bool) -> None:
        super().__init__(model.network.eval().requires_grad_(False))
        assert isinstance(model.network.decoder, LlmDecoder)
        self._text_tokenizer = model.text_tokenizer
        if fresh:
            warm_start(model, takes[:: max(len(takes) // _WARM_START_CLIPS, 1)])
        model.network.decoder.projector.requires_grad_()

    def forward(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> Tensor:
        decoder_context = self.network.eval()(batch.views, batch.lengths, hooks).decoder_context
        loss: Tensor = decoder_context.losses(
            [self._text_tokenizer.encode(words) for words in batch.words]
        ).sum()
        return loss


@torch.no_grad()
def warm_start(model: Model, takes: Sequence[TrainingClip]) -> None:
    """By least squares, maps frames to the embedding of the token that is said in them.

    The language model then has only to copy, which it can from the start.
    """
    network, decoder = model.network, model.network.decoder
    assert isinstance(decoder, LlmDecoder) and model.language_model is not None
    silence = model.language_model.tokenizer.encode_after_word(_SILENCE)[-1]
    size = decoder.projector.in_features + 1
    gram, moments = torch.zeros(size, size).double(), torch.zeros(size, decoder.width).double()
    for take in takes:
        result = network(network.view_of(torch.tensor(take.crops)[None]), torch.tensor([take.frames]))
        said = torch.tensor(_said_in_each_frame(take, result.log_probs[0].numpy(), model, silence))
        everywhere = torch.ones(1, take.frames)
        inputs = torch.nn.functional.pad(decoder.stacked(result.encoded, everywhere)[0], (0, 1), value=1)
        embeddings = decoder.stacked(decoder.embed(said)[None], everywhere)[0].unflatten(
            1, (-1, decoder.width)
        )
        gram += inputs.T @ inputs
        moments += inputs.T @ embeddings.mean(dim=1)
    solution = torch.linalg.solve(gram + _RIDGE * gram.diagonal().mean() * torch.eye(size), moments)
    decoder.projector.weight.copy_(solution[:-1].T)
    decoder.projector.bias.copy_(solution[-1])


def _said_in_each_frame(take: TrainingClip, log_probs: np.ndarray, model: Model, silence: int) -> np.ndarray:
    spans = take.spans
    if spans is None:
        tokens = model.tokenizer.encode(take.words)
        spans = word_spans(align_tokens(log_probs, tokens), word_slices(tokens, model.tokenizer), take.frames)
    said = np.full(take.frames, silence)
    for word, (start, end) in zip(take.words, spans.round().astype(int), strict=True):
        pieces = np.array(model.text_tokenizer.encode_word(word))
        said[start:end] = pieces[np.arange(end - start) * len(pieces) // max(end - start, 1)]
    return said

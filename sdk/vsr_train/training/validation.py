"""Scores a network on takes, in float32 and with the runtime's decoder, as the engine will run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vsr_runtime.arrays import Pixels
from vsr_runtime.decoding.decoder import Decoder
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.scores import Score
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.normalisation import spoken_words
from vsr_train.data.training_clip import TrainingClip
from vsr_train.methods.adaptation import Adaptation, Values
from vsr_train.networks.lip_reader import LipReader, Result
from vsr_train.networks.text_decoder import DecoderContext


@dataclass(frozen=True)
class TorchEncoding(Encoding):
    decoder_context: DecoderContext | None = None


Reading = Callable[[Pixels], TorchEncoding]


def base_reading(network: LipReader) -> Reading:
    return _reading(network, network)


def adapted_reading(network: LipReader, adaptation: Adaptation, values: Values) -> Reading:
    def run(views: Tensor, lengths: Tensor) -> Result:
        placed = {name: value.to(views.device) for name, value in values.items()}
        return adaptation.run(network, placed, views, lengths)

    return _reading(network, run)


def _reading(network: LipReader, run: Callable[[Tensor, Tensor], Result]) -> Reading:
    @torch.no_grad()
    def read(crops: Pixels) -> TorchEncoding:
        device = network.head.weight.device
        views = network.view_of(torch.tensor(crops, device=device)[None])
        result = run(views, torch.tensor([len(crops)], device=device))
        context = result.decoder_context
        per_frame = (rows[0].cpu().numpy() for rows in result.per_frame)
        return TorchEncoding(
            log_probs=result.log_probs[0].cpu().numpy(),
            text_model=context.text_model() if context else None,
            decoder_context=context,
            **dict(zip(network.frame_outputs, per_frame, strict=True)),
        )

    return read


def score_takes(read: Reading, takes: Sequence[TrainingClip], decoder: Decoder) -> Score:
    hypotheses = [spoken_words(decoder.decode(read(take.crops)).text) for take in takes]
    return score([take.words for take in takes], hypotheses)

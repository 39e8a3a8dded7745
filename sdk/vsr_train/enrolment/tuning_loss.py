"""What enrolment minimises."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.text.tokenizer import BLANK
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.batches import Batch
from vsr_train.data.training_clip import TrainingClip
from vsr_train.enrolment.missing_words import MissingWords, Places, places_in_frames, places_in_text
from vsr_train.networks.lip_reader import Result
from vsr_train.training.auxiliary_losses import speech_loss
from vsr_train.training.losses import CTC_LOSS_WEIGHT, batch_loss, real_frames

_KL_WEIGHT, _SPEECH_WEIGHT = 0.3, 0.1
# Below this weight, the KL term is not worth a second pass through the network.
_LEAST_KL_WEIGHT = 0.03


class TuningLoss:
    def __init__(
        self, backbone: Backbone, takes: Sequence[TrainingClip], learns_wording: bool = False
    ) -> None:
        """`learns_wording` is for the language level, whose purpose is to favour the user's own words."""
        tokenizer, grammar, decoder = backbone.tokenizer, backbone.grammar, backbone.network.decoder
        self._backbone, self._learns_wording = backbone, learns_wording
        ctc = backbone.network.config.output == "ctc"
        self._missing = MissingWords(takes, grammar if ctc else None, tokenizer, [BLANK] * ctc)
        self._missing_in_text = None
        if decoder is not None and (grammar is not None or not learns_wording):
            self._missing_in_text = MissingWords(takes, grammar, backbone.text_tokenizer, [decoder.spec.end])

    def __call__(self, result: Result, batch: Batch, before: Callable[[], Result]) -> Tensor:
        """Summed over the batch. `before` runs the network as it was before this enrolment."""
        loss = self._word_loss(result, batch, cache(before))
        return loss if result.speech is None else loss + _SPEECH_WEIGHT * speech_loss(result.speech, batch)

    def _word_loss(self, result: Result, batch: Batch, before: Callable[[], Result]) -> Tensor:
        if result.decoder_context is None:
            return self._head_loss(result.log_probs, batch, before)
        written = self._text_loss(result, batch, before)
        if self._learns_wording:
            return written
        head = self._head_loss(result.log_probs, batch, before)
        return CTC_LOSS_WEIGHT * head + (1 - CTC_LOSS_WEIGHT) * written

    def _head_loss(self, log_probs: Tensor, batch: Batch, before: Callable[[], Result]) -> Tensor:
        real = real_frames(batch)[:, : log_probs.shape[1]]
        masked, loss = _regularised(
            log_probs, self._missing, places_in_frames(batch), real, lambda: before().log_probs
        )
        return loss + batch_loss(
            self._backbone.network.config.output, masked, batch, self._backbone.tokenizer
        )

    def _text_loss(self, result: Result, batch: Batch, before: Callable[[], Result]) -> Tensor:
        def written(by: Result) -> Tensor:
            assert by.decoder_context is not None
            return by.decoder_context.logits(targets).log_softmax(dim=-1)

        assert result.decoder_context is not None
        text_tokenizer = self._backbone.text_tokenizer
        targets = result.decoder_context.targets([text_tokenizer.encode(words) for words in batch.words])
        masked, loss = written(result), result.logits.new_zeros((), dtype=torch.float32)
        if self._missing_in_text is not None:
            places = places_in_text(batch, text_tokenizer)
            masked, loss = _regularised(
                masked, self._missing_in_text, places, targets >= 0, lambda: written(before())
            )
        return loss + F.nll_loss(masked.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="sum")


def _regularised(
    log_probs: Tensor,
    missing: MissingWords,
    places: Sequence[Places | None],
    real: Tensor,
    before: Callable[[], Tensor],
) -> tuple[Tensor, Tensor]:
    """The log-probabilities to learn from, and a KL divergence from those before the enrolment.

    Without a grammar, the fewer tokens the script shows, the smaller the gradient and the larger the KL term.
    """
    masked = missing.masked_softmax(log_probs.detach().lerp(log_probs, math.sqrt(missing.coverage)), places)
    if (kl_weight := _KL_WEIGHT * (1 - missing.coverage) ** 2) <= _LEAST_KL_WEIGHT:
        return masked, log_probs.new_zeros(())
    with torch.no_grad():
        earlier = before()
    return masked, kl_weight * (
        real[:, :, None] * F.kl_div(log_probs, earlier, reduction="none", log_target=True)
    ).sum()

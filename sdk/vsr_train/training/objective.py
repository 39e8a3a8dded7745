"""What backbone training minimises."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.data.batches import Batch
from vsr_train.data.training_clip import TrainingClip
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.networks.lip_reader import LipReader, Result
from vsr_train.networks.text_decoder import DecoderContext
from vsr_train.training.auxiliary_losses import consistency_loss, matching_loss, speech_loss
from vsr_train.training.losses import CTC_LOSS_WEIGHT, batch_loss, real_frames
from vsr_train.training.settings import TrainingSettings

# Keeps a floor under letters that the corpus never says, so that a user's own words can still be spelled.
_SMOOTHING = 0.002
_LABEL_SMOOTHING = 0.1
_CONSISTENCY_WEIGHT, _SPEECH_WEIGHT, _MATCHING_WEIGHT = 0.3, 0.2, 0.1
_PROMPT_TOKENS, _MATCHING_WIDTH = 5, 64


class Objective(nn.Module):
    """Gives the loss, summed over a batch's clips. It holds all that is learned, the network included."""

    def __init__(self, network: LipReader) -> None:
        super().__init__()
        self.network = network


class ReadingObjective(Objective):
    """CTC or cross-entropy, with the losses of any decoder and auxiliary heads."""

    def __init__(
        self,
        network: LipReader,
        tokenizer: Tokenizer,
        takes: Sequence[TrainingClip],
        settings: TrainingSettings,
    ) -> None:
        super().__init__(network)
        self._tokenizer = tokenizer
        self._views = settings.augmentation.suited_to(network.config).views
        # The contrastive loss has a projection head, which leaves the features themselves general.
        self.matching_head = nn.Linear(2 * network.width, _MATCHING_WIDTH) if network.speech_head else None
        self.prompts = _SpeakerPrompts(network, takes, settings.prompted) if settings.prompted else None

    def forward(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> Tensor:
        result = self.network(batch.views, batch.lengths, self.prompts(batch) if self.prompts else hooks)
        loss = self.word_loss(result, batch)
        if self._views == 2:
            loss = loss + _CONSISTENCY_WEIGHT * consistency_loss(result.log_probs, batch)
        if result.speech is not None and self.matching_head is not None:
            loss = loss + _SPEECH_WEIGHT * speech_loss(result.speech, batch)
            loss = loss + _MATCHING_WEIGHT * matching_loss(
                self.matching_head(result.features), batch, self._views
            )
        return loss / self._views

    def word_loss(self, result: Result, batch: Batch) -> Tensor:
        return self._token_loss(result.log_probs, result.decoder_context, batch)

    def _token_loss(self, log_probs: Tensor, decoder_context: DecoderContext | None, batch: Batch) -> Tensor:
        smoothing = log_probs.mean(dim=2) * real_frames(batch)[:, : log_probs.shape[1]]
        loss = batch_loss(self.network.config.output, log_probs, batch, self._tokenizer)
        loss = loss - _SMOOTHING * smoothing.sum()
        if decoder_context is None:
            return loss
        written = decoder_context.losses(
            [self._tokenizer.encode(words) for words in batch.words], _LABEL_SMOOTHING
        )
        return CTC_LOSS_WEIGHT * loss + (1 - CTC_LOSS_WEIGHT) * written.sum()


class _SpeakerPrompts(nn.Module):
    """An addition and a concatenation prompt for each training speaker. They are not kept."""

    def __init__(self, network: LipReader, takes: Sequence[TrainingClip], share: float) -> None:
        super().__init__()
        self._rows = {speaker: row for row, speaker in enumerate(dict.fromkeys(t.speaker for t in takes))}
        self._share, self._shape = share, network.frame_shape
        self.pictures = nn.Parameter(torch.zeros(len(self._rows), *network.frame_shape).flatten(1))
        self.tokens = nn.Parameter(torch.randn(len(self._rows), _PROMPT_TOKENS, network.width))

    def forward(self, batch: Batch) -> Hooks:
        rows = [self._rows[speaker] for speaker in batch.speakers]
        used = (torch.rand(len(rows), 1, device=self.tokens.device) < self._share).float()
        return _PromptPerClip((self.pictures[rows] * used).view(-1, 1, *self._shape), self.tokens[rows], used)


class _PromptPerClip(Hooks):
    def __init__(self, pictures: Tensor, tokens: Tensor, used: Tensor) -> None:
        self._pictures, self._tokens, self._used = pictures, tokens, used

    def frames(self, frames: Tensor) -> Tensor:
        return frames + self._pictures

    def sequence(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        used = self._used.expand(-1, _PROMPT_TOKENS)
        return torch.cat([self._tokens.to(steps.dtype), steps], dim=1), torch.cat([used, mask], dim=1)


def objective_for(
    network: LipReader, tokenizer: Tokenizer, takes: Sequence[TrainingClip], settings: TrainingSettings
) -> Objective:
    return (settings.recipe.objective or ReadingObjective)(network, tokenizer, takes, settings)

"""What a network learns besides its words: to agree with itself, to spot babble, and to match takes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.inference.encoding import SpeechClass
from vsr_train.data.batches import Batch
from vsr_train.training.losses import UNLABELLED, real_frames

_TEMPERATURE = 0.1
# Two frames of one word count as the same moment within about this many frames.
_PHASE_TOLERANCE = 1.0


def consistency_loss(log_probs: Tensor, batch: Batch) -> Tensor:
    """Consistency-regularised CTC (Yao et al., arXiv 2410.05101): each view learns from the other."""
    other = log_probs.detach().unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
    divergence = F.kl_div(log_probs, other, reduction="none", log_target=True).sum(dim=2)
    return (divergence * (real_frames(batch) & ~batch.babble)).sum()


def speech_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Whether each frame is silence, part of a word, or babble."""
    labels = np.where(batch.word_at() >= 0, SpeechClass.WORD, SpeechClass.SILENCE)
    labels[[spans is None for spans in batch.spans]] = UNLABELLED
    targets = torch.from_numpy(labels).to(logits.device).masked_fill(batch.babble, SpeechClass.BABBLE)
    targets = targets.masked_fill(~real_frames(batch), UNLABELLED)
    return F.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten(), reduction="sum", label_smoothing=0.02
    )


def matching_loss(features: Tensor, batch: Batch, views: int) -> Tensor:
    """Contrastive: a frame must find the same moment of its word in other takes and views.

    Babble matches only its own other view, which keeps the features general.
    """
    babble, word_at = batch.babble.cpu().numpy(), batch.word_at()
    rows, frames = np.nonzero((word_at >= 0) | babble)
    names: dict[object, int] = {}
    units, phases, lengths = np.zeros(len(rows), int), frames.astype(float), np.ones(len(rows))
    for index, (row, frame) in enumerate(zip(rows.tolist(), frames.tolist(), strict=True)):
        word, spans = word_at[row, frame], batch.spans[row]
        units[index] = names.setdefault(row // views if word < 0 else batch.words[row][word], len(names))
        if word >= 0 and spans is not None:
            lengths[index] = spans[word, 1] - spans[word, 0]
            phases[index] = (frame + 0.5 - spans[word, 0]) / lengths[index]
    apart = (phases[:, None] - phases) * (lengths[:, None] + lengths) / 2 / _PHASE_TOLERANCE
    alike = np.exp(-np.square(apart).clip(max=50)) * (units[:, None] == units) * (rows[:, None] != rows)
    targets = torch.from_numpy(alike / np.maximum(alike.sum(axis=1, keepdims=True), 0.1)).to(features.device)
    chosen = F.normalize(features[rows, frames].float(), dim=1)
    same_clip = torch.from_numpy(rows[:, None] == rows).to(features.device)
    scores = ((chosen @ chosen.T).float() / _TEMPERATURE).masked_fill(same_clip, -1e4)
    return -(targets.float() * scores.log_softmax(dim=1)).sum()

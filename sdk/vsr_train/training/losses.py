"""How unlikely a network finds the true words."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.formats.manifest import Output
from vsr_runtime.text.tokenizer import BLANK, Tokenizer
from vsr_train.data.batches import Batch

FORBIDDEN = -25.0
UNLABELLED = -100
CTC_LOSS_WEIGHT = 0.1
"""Beside a decoder network's loss."""
_SLACK_FRAMES = 2


def frames_of_word(span: np.ndarray) -> slice:
    """Where a word's tokens may lie."""
    return slice(max(round(span[0]) - _SLACK_FRAMES, 0), round(span[1]) + _SLACK_FRAMES)


def text_losses(output: Output, log_probs: Tensor, lengths: Tensor, texts: Sequence[list[int]]) -> Tensor:
    """Minus the log-probability of each clip's tokens, (B,). Infinite where they cannot fit."""
    tokens = torch.tensor([token for text in texts for token in text], dtype=torch.long)
    if output == "class":
        return F.nll_loss(log_probs[:, 0], tokens.to(log_probs.device), reduction="none")
    sizes = torch.tensor([len(text) for text in texts])
    return F.ctc_loss(
        log_probs.transpose(0, 1), tokens.to(log_probs.device), lengths, sizes, reduction="none"
    )


def batch_loss(output: Output, log_probs: Tensor, batch: Batch, tokenizer: Tokenizer) -> Tensor:
    """Summed over the batch. Where word times are known, only CTC paths that keep to them count."""
    texts = [tokenizer.encode(words) for words in batch.words]
    if output == "class":
        return text_losses(output, log_probs, batch.lengths, texts).sum()
    penalty = np.zeros(log_probs.shape, np.float32)
    for row, words, spans in zip(penalty, batch.words, batch.spans, strict=True):
        if spans is not None:
            row[:, BLANK + 1 :] = FORBIDDEN
            for word, span in zip(words, spans, strict=True):
                row[frames_of_word(span), tokenizer.encode_word(word)] = 0
    allowed = log_probs + torch.from_numpy(penalty).to(log_probs.device)
    # Babble has no spelling, so any output will do there.
    only_blank = torch.full_like(allowed[0, 0], FORBIDDEN).index_fill(
        0, allowed.new_tensor([BLANK]).long(), 0
    )
    allowed = torch.where(batch.babble[:, :, None], only_blank, allowed)
    # PyTorch's CTC gradient is right only for normalised scores, so normalise and add the norm back.
    norm = allowed.logsumexp(dim=2)
    losses = text_losses(output, allowed - norm[:, :, None], batch.lengths, texts)
    return losses.sum() - (norm * real_frames(batch)).sum()


def real_frames(batch: Batch) -> Tensor:
    """(B, T): true where a frame is no padding."""
    return torch.arange(batch.views.shape[1], device=batch.lengths.device) < batch.lengths[:, None]

"""What enrolment minimises on a user's own phrases."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.decoding.alignment import frames_needed
from vsr_train.training.losses import text_losses

_RIVALS = 12
_SPELLING_WEIGHT = 0.05
_TEMPERATURE = 3.0


def phrase_loss(
    log_probs: Tensor, truth: list[int], phrases: Sequence[list[int]], rng: np.random.Generator
) -> Tensor:
    """For one clip, (T, tokens): mostly, how badly it is told from the other phrases.

    A small prompt cannot learn to spell new words in a few steps. Made to try, it stops looking at the lips.
    """
    rivals = [phrase for phrase in phrases if phrase != truth and frames_needed(phrase) <= len(log_probs)]
    texts = [truth, *(rivals[index] for index in rng.permutation(len(rivals))[:_RIVALS])]
    lengths = torch.full((len(texts),), len(log_probs))
    losses = text_losses("ctc", log_probs.expand(len(texts), -1, -1), lengths, texts)
    return -_TEMPERATURE * F.log_softmax(-losses / _TEMPERATURE, dim=0)[0] + _SPELLING_WEIGHT * losses[0]

"""Picks the clips that check a prompt."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vsr_train.data.training_clip import TrainingClip

_FEWEST_WORDS = 12
_MOST_CLIPS = 40


def hold_out(takes: Sequence[TrainingClip], seed: int) -> list[TrainingClip]:
    """A fifth, or up to a third where a fifth has too few words. Repeats go first, as they cost no text."""
    seen, earlier_takes = Counter[tuple[str, ...]](), {}
    for index in np.random.default_rng(seed).permutation(len(takes)):
        earlier_takes[takes[index]] = seen[takes[index].words]
        seen[takes[index].words] += 1
    order = sorted(earlier_takes, key=lambda take: earlier_takes[take] or len(takes))
    words = np.cumsum([len(take.words) for take in order])
    for_words = min(int(np.searchsorted(words, _FEWEST_WORDS)) + 1, len(takes) // 3)
    return order[: min(max(len(takes) // 5, for_words, 2), _MOST_CLIPS)]

"""Picks the clips that check a prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vsr_train.data.takes import Take
from vsr_train.enrolment.language import Language

_FEWEST_WORDS = 12
_MOST_CLIPS = 40


@dataclass(frozen=True)
class HeldOut:
    sentences: list[Take]
    repeats: list[Take]
    """Further takes of the user's phrases. One take of each stays in the training."""

    @property
    def takes(self) -> list[Take]:
        return self.sentences + self.repeats


def hold_out(takes: Sequence[Take], language: Language, seed: int) -> HeldOut:
    sentences: list[Take] = []
    phrases: list[Take] = []
    earlier_takes: dict[Take, int] = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for index in np.random.default_rng(seed).permutation(len(takes)):
        take = takes[index]
        (phrases if language.is_phrase(take) else sentences).append(take)
        earlier_takes[take] = seen[take.words]
        seen[take.words] += 1

    def repeats_first(group: list[Take]) -> list[Take]:
        return sorted(group, key=lambda take: earlier_takes[take] or len(takes))

    repeats = [take for take in _share_of(repeats_first(phrases)) if earlier_takes[take]]
    # Where nothing is repeated, phrases that the prompt has not met must stand in.
    return HeldOut(_share_of(repeats_first(sentences) if sentences or repeats else phrases), repeats)


def _share_of(takes: list[Take]) -> list[Take]:
    """A fifth, or up to a third where a fifth has too few words to judge by."""
    words = np.cumsum([len(take.words) for take in takes])
    for_words = min(int(np.searchsorted(words, _FEWEST_WORDS)) + 1, len(takes) // 3)
    return takes[: min(max(len(takes) // 5, for_words, 2), _MOST_CLIPS)]

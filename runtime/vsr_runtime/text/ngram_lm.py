"""A user's own words and word sequences, and how far they sway a search."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

START = "<"
ORDER = 3
# The user's counts must outweigh one imagined use of each choice, or of this many at most.
_MOST_IMAGINED = 25
# This share of what the user says is taken to follow no n-gram, which bounds the cost of anything new.
_UNUSUAL = 0.2
# The share of all words that a hotword is taken to have, that all have together, and that of one's next word.
_HOTWORD_SHARE, _ALL_HOTWORDS_SHARE, _NEXT_WORD_SHARE = 0.02, 0.2, 0.1

Rarity = Callable[[str], float]
"""One over how often anyone says a word."""


def count_sequences(sentences: Iterable[Sequence[str]]) -> Counter[str]:
    """Every run of up to `ORDER` words, with a mark for a sentence's start."""
    counts: Counter[str] = Counter()
    for words in sentences:
        marked = (START, *words)
        for end in range(2, len(marked) + 1):
            counts.update(" ".join(marked[start:end]) for start in range(max(end - ORDER, 0), end))
    return counts


class NgramLm:
    """Scores are log-ratios: how much likelier this user is than anyone to say the word here."""

    def __init__(
        self,
        counts: Mapping[str, int],
        rarity: Rarity | None,
        hotwords: Collection[tuple[str, ...]] = (),
    ) -> None:
        """Under a grammar there is no `rarity`: each of its choices is as likely as the next."""
        self._counts, self._rarity, self._hotwords = counts, rarity, hotwords

    def start(self) -> "LmState":
        return LmState(self, (START,), "", 0, 0.0, 0.0)

    def score(self, history: tuple[str, ...], spelled: str, choices: int, whole: bool) -> float:
        """Of the word `spelled`, or unless `whole` of the best word that starts so."""
        free = self._rarity is not None
        ratio, imagined, scale = (
            1.0,
            _MOST_IMAGINED if free else min(choices, _MOST_IMAGINED),
            1 if free else choices,
        )
        # Under a grammar, a word's overall count says more about its place than about the user.
        for size in range(0 if free else 1, len(history) + 1):
            if following := self._following.get(history[len(history) - size :]):
                count = (following.words if whole else following.beginnings).get(spelled, 0)
                ratio = (count * scale + imagined * ratio) / (following.total + imagined)
        for before in ((), history[-1:]):
            if hot := self._hot.get(before):
                ratio += scale * (hot.words if whole else hot.beginnings).get(spelled, 0)
        return math.log(_UNUSUAL + (1 - _UNUSUAL) * ratio)

    @cached_property
    def _following(self) -> dict[tuple[str, ...], "_Following"]:
        words: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
        for sequence, count in self._counts.items():
            *history, word = sequence.split(" ")
            words[tuple(history)][word] = count
        return {history: _Following(counts, self._rarity) for history, counts in words.items()}

    @cached_property
    def _hot(self) -> dict[tuple[str, ...], "_Following"]:
        """As shares, where the user's n-grams have counts."""
        shares: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
        for words in self._hotwords:
            shares[()][words[0]] = min(_HOTWORD_SHARE, _ALL_HOTWORDS_SHARE / len(self._hotwords))
            for before, word in pairwise(words):
                shares[before,][word] = _NEXT_WORD_SHARE
        return {before: _Following(own, self._rarity) for before, own in shares.items()}


class _Following:
    """The words that came after some others."""

    def __init__(self, counts: Mapping[str, float], rarity: Rarity | None) -> None:
        self._counts, self._rarity, self.total = counts, rarity, sum(counts.values())

    @cached_property
    def words(self) -> dict[str, float]:
        return {
            word: count * (self._rarity(word) if self._rarity else 1) for word, count in self._counts.items()
        }

    @cached_property
    def beginnings(self) -> dict[str, float]:
        rising = sorted(self.words.items(), key=lambda item: item[1])
        return {word[:end]: count for word, count in rising for end in range(len(word) + 1)}


@dataclass(frozen=True)
class LmState:
    """What the n-gram LM adds to one hypothesis."""

    lm: NgramLm
    history: tuple[str, ...]
    spelled: str
    choices: int
    settled: float
    """For its whole words."""
    bonus: float
    """With the most that its last word can still earn, so that the search does not drop it half spelled."""

    def after(self, piece: str, starts_word: bool, choices: int) -> "LmState":
        """`choices` counts the words that a grammar lets start here."""
        history, spelled, settled = self.history, self.spelled + piece, self.settled
        if starts_word and self.spelled:
            history, spelled, settled = (*history, self.spelled)[1 - ORDER :], piece, self.final
        choices = max(choices, 1) if starts_word else self.choices
        bonus = settled + self.lm.score(history, spelled, choices, whole=False)
        return LmState(self.lm, history, spelled, choices, settled, bonus)

    @cached_property
    def final(self) -> float:
        if not self.spelled:
            return self.settled
        return self.settled + self.lm.score(self.history, self.spelled, self.choices, whole=True)

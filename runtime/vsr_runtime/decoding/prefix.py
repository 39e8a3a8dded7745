"""The tree of token sequences that a search grows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from vsr_runtime.decoding.token_graph import Position, TokenGraph
from vsr_runtime.text.ngram_lm import Habits, Lean
from vsr_runtime.text.tokenizer import BLANK, Speller


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]
    log_prob: float


@dataclass(frozen=True)
class SearchSpace:
    speller: Speller
    graph: TokenGraph | None = None
    """Without one, anything may be said."""
    habits: Habits | None = None

    def leaning(self, counts: Mapping[str, int] | None, weight: float) -> "SearchSpace":
        habits = Habits(counts, None if self.graph else self.speller.rarity, weight) if counts else None
        return replace(self, habits=habits)

    def root(self) -> "Prefix":
        return Prefix(
            self.speller,
            self.graph.root() if self.graph else None,
            self.habits.start() if self.habits else None,
        )


class Prefix:
    """It is its own key, which is far cheaper than its tokens."""

    def __init__(
        self,
        speller: Speller,
        position: Position | None,
        lean: Lean | None,
        parent: "Prefix | None" = None,
        last: int = BLANK,
    ) -> None:
        self._speller, self._position, self._lean, self.parent, self.last = (
            speller,
            position,
            lean,
            parent,
            last,
        )
        self.distance = position.distance if position else 0
        """The fewest tokens to the end of a sentence."""
        self.bonus = lean.bonus if lean else 0.0
        self._children: dict[int, Prefix] = {}

    @property
    def final_bonus(self) -> float:
        return self._lean.final if self._lean else 0.0

    @cached_property
    def allowed(self) -> list["Prefix"]:
        """All that the grammar lets follow."""
        return list(map(self.then, self._position.following)) if self._position else []

    def then(self, token: int) -> "Prefix":
        if token not in self._children:
            lean, speller, position = self._lean, self._speller, self._position
            if lean:
                choices = position.choices if position else 0
                lean = lean.after(speller.spell([token]), speller.starts_word(token), choices)
            self._children[token] = Prefix(speller, position and position.following[token], lean, self, token)
        return self._children[token]

    def tokens(self) -> tuple[int, ...]:
        backwards, prefix = [], self
        while prefix.parent is not None:
            backwards.append(prefix.last)
            prefix = prefix.parent
        return tuple(reversed(backwards))

"""The tree of token sequences that a search grows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from vsr_runtime.decoding.token_graph import Position, TokenGraph
from vsr_runtime.text.ngram_lm import LmState, NgramLm
from vsr_runtime.text.tokenizer import BLANK, BaseTokenizer


@dataclass(frozen=True)
class ScoredTokens:
    tokens: tuple[int, ...]
    log_prob: float
    is_whole: bool = True
    """False for a sentence's start."""


@dataclass(frozen=True)
class SearchSpace:
    text_tokenizer: BaseTokenizer
    graph: TokenGraph | None = None
    """Without one, anything may be said."""
    lm: NgramLm | None = None

    def with_lm(
        self, counts: Mapping[str, int] | None, hotwords: Collection[tuple[str, ...]] = ()
    ) -> "SearchSpace":
        rarity = None if self.graph else self.text_tokenizer.rarity
        return replace(self, lm=NgramLm(counts or {}, rarity, hotwords) if counts or hotwords else None)

    def root(self) -> "Prefix":
        return Prefix(
            self.text_tokenizer,
            self.graph.root() if self.graph else None,
            self.lm.start() if self.lm else None,
        )


class Prefix:
    """A node of the prefix tree. It is hashed by identity, which is far cheaper than by its tokens."""

    def __init__(
        self,
        text_tokenizer: BaseTokenizer,
        position: Position | None,
        lm_state: LmState | None,
        parent: "Prefix | None" = None,
        last: int = BLANK,
    ) -> None:
        self._text_tokenizer, self._position, self._lm_state = text_tokenizer, position, lm_state
        self.parent, self.last = parent, last
        self.distance = position.distance if position else 0
        """The fewest tokens to the end of a sentence."""
        self.bonus = lm_state.bonus if lm_state else 0.0
        self._children: dict[int, Prefix] = {}

    @property
    def final_bonus(self) -> float:
        return self._lm_state.final if self._lm_state else 0.0

    @property
    def following(self) -> Mapping[int, Position]:
        """The tokens that the grammar lets follow, and where each leads."""
        return self._position.following if self._position else {}

    def then(self, token: int) -> "Prefix":
        if token not in self._children:
            lm_state, text_tokenizer, position = self._lm_state, self._text_tokenizer, self._position
            if lm_state:
                choices = position.choices if position else 0
                lm_state = lm_state.after(
                    text_tokenizer.spell([token]), text_tokenizer.starts_word(token), choices
                )
            self._children[token] = Prefix(
                text_tokenizer, position and position.following[token], lm_state, self, token
            )
        return self._children[token]

    def tokens(self) -> tuple[int, ...]:
        backwards, prefix = [], self
        while prefix.parent is not None:
            backwards.append(prefix.last)
            prefix = prefix.parent
        return tuple(reversed(backwards))

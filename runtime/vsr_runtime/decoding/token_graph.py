"""A grammar as the search sees it: which token may follow which."""

import copy
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import BaseTokenizer

# The tokens left of a word, and the grammar state after it.
_Partial = tuple[tuple[int, ...], int]
_MOST_POSITIONS_KEPT = 20_000


class TokenGraph:
    """A lazily determinised automaton over tokens. Threads share it and its cached states."""

    def __init__(self, grammar: Grammar, tokenizer: BaseTokenizer) -> None:
        self.grammar, self._looped = grammar, False
        self._root: Position | None = None
        if (pair := grammar.homographs()) and grammar.accepts(spoken_words(pair[0])):
            raise GrammarError(
                f"{pair[0]!r} and {pair[1]!r} are read as the same words. Write each as it is said."
            )
        try:
            spelled = {word: tuple(tokenizer.encode_word(word)) for word in grammar.words}
        except LabelError as error:
            raise GrammarError(str(error)) from error
        self.unfolded = _unfolded(spelled, tokenizer)
        """Each word that is spelled without its accents, by that spelling."""
        self._arcs = [[(spelled[word], to) for word, to in arcs] for arcs in grammar.arcs]
        self._distance = [0] * len(self._arcs)
        prefixes = [0] * len(self._arcs)
        for state in grammar.states_backwards():
            spoken = [len(tokens) + self._distance[to] for tokens, to in self._arcs[state]]
            self._distance[state] = min(
                spoken + [self._distance[to] for to in grammar.skips[state]], default=0
            )
            onward = [len(tokens) + prefixes[to] for tokens, to in self._arcs[state]]
            prefixes[state] = min(sum(onward + [prefixes[to] for to in grammar.skips[state]]), sys.maxsize)
        self.prefixes = 1 + prefixes[Grammar.START]
        """At most this many token sequences begin a sentence."""

    def looped(self) -> "TokenGraph":
        """The same, where any number of sentences may follow each other."""
        graph = copy.copy(self)
        graph._looped, graph.prefixes, graph._root = True, sys.maxsize, None
        return graph

    def root(self) -> "Position":
        if (root := self._root) is None or len(root.known) > _MOST_POSITIONS_KEPT:
            root = self._root = Position(self, frozenset({((), Grammar.START)}), {})
        return root

    def distance(self, partials: Iterable[_Partial]) -> int:
        return min(len(tokens) + self._distance[state] for tokens, state in partials)

    def next_words(self, partials: frozenset[_Partial]) -> list[_Partial]:
        between_words = self.grammar.reachable(state for tokens, state in partials if not tokens)
        if self._looped and Grammar.END in between_words:
            between_words |= self.grammar.reachable([Grammar.START])
        return [arc for gap in between_words for arc in self._arcs[gap]]

    def successors(self, partials: frozenset[_Partial]) -> dict[int, frozenset[_Partial]]:
        following: dict[int, set[_Partial]] = defaultdict(set)
        for tokens, state in [*partials, *self.next_words(partials)]:
            if tokens:
                following[tokens[0]].add((tokens[1:], state))
        return {token: frozenset(following[token]) for token in sorted(following)}


def _unfolded(spelled: dict[str, tuple[int, ...]], tokenizer: BaseTokenizer) -> dict[str, str]:
    unfolded: dict[str, str] = {}
    for word, tokens in spelled.items():
        plain = word if word.isascii() else tokenizer.spell(tokens)
        if plain != word and (plain in spelled or unfolded.setdefault(plain, word) != word):
            raise GrammarError(
                f"{word!r} and {unfolded.get(plain, plain)!r} are one word to this model. Drop one of them."
            )
    return unfolded


class Position:
    """A state of the subset construction: every place in the grammar that one token sequence reaches."""

    def __init__(
        self, graph: TokenGraph, partials: frozenset[_Partial], known: dict[frozenset[_Partial], "Position"]
    ) -> None:
        self._graph, self._partials, self.known = graph, partials, known
        self.distance = graph.distance(partials)
        """The fewest tokens to the end of a sentence."""

    @cached_property
    def following(self) -> dict[int, "Position"]:
        successors = self._graph.successors(self._partials)
        for partials in successors.values():
            if partials not in self.known:
                self.known[partials] = Position(self._graph, partials, self.known)
        return {token: self.known[partials] for token, partials in successors.items()}

    @cached_property
    def choices(self) -> int:
        """How many words can start here."""
        return len({tokens for tokens, _ in self._graph.next_words(self._partials)})

"""What may be said: a grammar such as `(bin|lay) (blue|red) [please]`, a list of phrases, or both."""

import copy
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np

from vsr_runtime.errors import GrammarError
from vsr_runtime.text.normalisation import phrase_key, spoken_words

MAX_WORDS = 200_000
MAX_NESTING = 50
_MAX_CHARACTERS = 20 * MAX_WORDS
_SYMBOL = re.compile(r"[()\[\]|\n]|[^()\[\]|\s]+")
_CLOSERS = {"(": ")", "[": "]"}
COMMENT = re.compile(r"^[ \t]*#(?!\d).*$", re.MULTILINE)
# Other grammar languages give these a meaning. Dropped as punctuation, they would change it in silence.
_FOREIGN = re.compile(r"[*{}/]|\w\.\.\w|[)\]][?+]|(?<![\w-])\w-\w(?![\w-])|\([^()|]{0,200},[^()|]{0,200}\)")


class Grammar:
    """A word automaton without loops. Every arc leads to a higher state, except those into END."""

    START, END = 0, 1

    def __init__(self, rules: str | None = None, phrases: Iterable[str] | None = None) -> None:
        self.arcs: list[list[tuple[str, int]]] = [[], []]
        self.skips: list[list[int]] = [[], []]
        self._spellings: dict[tuple[str, ...], str] = {}
        self._phrases: dict[tuple[str, ...], str] = {}
        self._words, self._rules = 0, rules
        if rules is not None:
            self._parse(rules)
        if phrases is not None:
            self._add_phrases(phrases)
        if not self._words:
            raise GrammarError("there is nothing to say: give at least one phrase or rule with a word in it.")

    @cached_property
    def words(self) -> list[str]:
        return list(dict.fromkeys(word for arcs in self.arcs for word, _ in arcs))

    def without(self, dropped: Collection[str]) -> "Grammar | None":
        """The sentences that have none of these words, if there are any."""
        if not dropped:
            return self
        kept, alive = copy.copy(self), {self.END}
        kept.words = [word for word in self.words if word not in dropped]
        kept.arcs, kept.skips = list(self.arcs), list(self.skips)
        for state in self.states_backwards():
            kept.arcs[state] = [
                (word, to) for word, to in self.arcs[state] if to in alive and word not in dropped
            ]
            kept.skips[state] = [to for to in self.skips[state] if to in alive]
            if kept.arcs[state] or kept.skips[state]:
                alive.add(state)
        return kept if any(kept.arcs[state] for state in kept.reachable([self.START])) else None

    def without_phrases(self, dropped: Iterable[str]) -> "Grammar | None":
        """With all that the rules allow, and the other phrases, if that leaves anything."""
        keys = self._phrases.keys() & set(map(phrase_key, dropped))
        kept = [text for key, text in self._phrases.items() if key not in keys] if keys else None
        return self if kept is None else Grammar(self._rules, kept) if kept or self._rules else None

    def sentences_with(self, words: Collection[str]) -> Iterator[tuple[str, ...]]:
        """Each sentence that has one of these words, once. Time goes only into those that are asked for."""
        leads_to_one = set[int]()
        for state in self.states_backwards():
            onward = [to for _, to in self.arcs[state]] + self.skips[state]
            if any(word in words for word, _ in self.arcs[state]) or leads_to_one.intersection(onward):
                leads_to_one.add(state)
        pending: list[tuple[tuple[str, ...], set[int], bool]] = [((), {self.START}, False)]
        while pending:
            said, states, has_one = pending.pop()
            states, following = self.reachable(states), dict[str, set[int]]()
            if has_one and self.END in states:
                yield said
            for word, to in (arc for state in states for arc in self.arcs[state]):
                if has_one or word in words or to in leads_to_one:
                    following.setdefault(word, set()).add(to)
            pending += [
                ((*said, word), to, has_one or word in words) for word, to in reversed(following.items())
            ]

    def states_backwards(self) -> list[int]:
        """Every state but the end, after all that it leads to."""
        return [*range(len(self.arcs) - 1, self.END, -1), self.START]

    def sample(self, rng: np.random.Generator) -> tuple[str, ...]:
        """A sentence, taking each turn at random."""
        state, words = self.START, []
        while state != self.END:
            turn = rng.integers(len(self.arcs[state]) + len(self.skips[state]))
            if turn < len(self.arcs[state]):
                word, state = self.arcs[state][turn]
                words.append(word)
            else:
                state = self.skips[state][turn - len(self.arcs[state])]
        return tuple(words)

    def spelling(self, words: Sequence[str]) -> str:
        """A phrase as the user wrote it."""
        return self._spellings.get(tuple(words), " ".join(words))

    def written(self, text: str) -> str | None:
        """This text as it is written here, if it may be said."""
        words = spoken_words(text)
        by_rule = words not in self._spellings and self._rules is not None and self.accepts(words)
        return text if by_rule else self._phrases.get(phrase_key(text))

    def homographs(self) -> tuple[str, str] | None:
        """Two phrases that become the same words, such as "1/2 cup" and "1-2 cup"."""
        if len(self._phrases) == len(self._spellings):
            return None
        firsts = ((self._spellings.get(spoken_words(text), text), text) for text in self._phrases.values())
        return next((pair for pair in firsts if pair[0] != pair[1]), None)

    def accepts(self, words: Sequence[str]) -> bool:
        return self.END in reduce(self._after, words, self.reachable([self.START]))

    def nearly_accepts(self, words: Sequence[str]) -> bool:
        """Whether one word changed, added or dropped would make a sentence."""
        exact, edited = self.reachable([self.START]), set[int]()
        for word in words:
            skipped = self._after(exact, None)
            exact, edited = self._after(exact, word), self._after(edited | skipped, word) | skipped | exact
        return self.END in exact | edited | self._after(exact, None)

    def sentence_lengths(self, words: Sequence[str]) -> list[int]:
        """Of the fewest sentences that these words make one after another. Empty if they make none."""
        ways: dict[int, list[int]] = {0: []}
        for start in range(len(words)):
            states = self.reachable([self.START]) if start in ways else set()
            for end in range(start + 1, len(words) + 1):
                if not (states := self._after(states, words[end - 1])):
                    break
                if self.END in states and (end not in ways or len(ways[start]) + 1 < len(ways[end])):
                    ways[end] = [*ways[start], end - start]
        return ways.get(len(words), [])

    def choices(self, words: Sequence[str]) -> list[frozenset[str]]:
        """For each word of a sentence, all the words that could have come in its place."""
        before = list(accumulate(words, self._after, initial=self.reachable([self.START])))[:-1]
        return [frozenset(said for state in states for said, _ in self.arcs[state]) for states in before]

    def _after(self, states: set[int], word: str | None) -> set[int]:
        """The states after this word, or with None after any."""
        return self.reachable(to for state in states for said, to in self.arcs[state] if word in (None, said))

    def reachable(self, states: Iterable[int]) -> set[int]:
        """These states, and all that follow without a word."""
        found = set(states)
        pending = list(found)
        while pending:
            for state in self.skips[pending.pop()]:
                if state not in found:
                    found.add(state)
                    pending.append(state)
        return found

    def _new_state(self) -> int:
        if len(self.arcs) > 4 * MAX_WORDS:
            raise _too_large()
        self.arcs.append([])
        self.skips.append([])
        return len(self.arcs) - 1

    def _say(self, state: int, words: Iterable[str]) -> int:
        for word in words:
            self._words += 1
            if self._words > MAX_WORDS:
                raise _too_large()
            self.arcs[state].append((word, self._new_state()))
            state = len(self.arcs) - 1
        return state

    def _add_phrases(self, phrases: Iterable[str]) -> None:
        if isinstance(phrases, str | bytes) or not isinstance(phrases, Iterable):
            raise GrammarError('phrases must be a list of texts, such as ["lights on", "lights off"].')
        for phrase in phrases:
            if not isinstance(phrase, str):
                raise GrammarError(f"the phrase {phrase!r} is not text.")
            if len(phrase) > _MAX_CHARACTERS:
                raise _too_large()
            words = spoken_words(phrase)
            if words:
                self._phrases.setdefault(phrase_key(phrase, words), phrase.strip())
            if words and words not in self._spellings:
                self._spellings[words] = phrase.strip()
                self.skips[self._say(self.START, words)].append(self.END)

    def _parse(self, rules: str) -> None:
        """Each line is one rule. Inside brackets a rule may run over several lines."""
        if not isinstance(rules, str):
            raise GrammarError("grammar must be the rules' text. Read the file first.")
        if len(rules) > _MAX_CHARACTERS:
            raise _too_large()
        groups: list[tuple[str, int, int, list[int]]] = []  # opener, its line, entry state, ends of choices
        state, line = self.START, 1
        for match in _SYMBOL.finditer(_checked(COMMENT.sub("", rules)) + "\n"):
            symbol = match[0]
            if symbol in _CLOSERS:
                if len(groups) == MAX_NESTING:
                    raise GrammarError(f"line {line}: brackets nest deeper than the limit of {MAX_NESTING}.")
                groups.append((symbol, line, state, []))
            elif symbol in _CLOSERS.values():
                if not groups or _CLOSERS[groups[-1][0]] != symbol:
                    raise GrammarError(f"line {line}: {symbol!r} closes nothing. Check the brackets.")
                opener, _, entry, ends = groups.pop()
                ends += [state, entry] if opener == "[" else [state]
                state = self._new_state()
                for end in ends:
                    self.skips[end].append(state)
            elif symbol == "|" and groups:
                groups[-1][3].append(state)
                state = groups[-1][2]
            elif symbol in "|\n":
                if not groups and state != self.START:
                    self.skips[state].append(self.END)
                    state = self.START
                line += symbol == "\n"
            else:
                state = self._say(state, spoken_words(symbol))
        if groups:
            opener, line, *_ = groups[-1]
            raise GrammarError(f"line {line}: {opener!r} is never closed. Check the brackets.")


def _checked(rules: str) -> str:
    if foreign := _FOREIGN.search(rules):
        line = rules.count("\n", 0, foreign.start()) + 1
        raise GrammarError(
            f"line {line}: {foreign[0]!r} is not part of the grammar language. "
            "Use (a|b) for a choice and [a] for an option."
        )
    return rules


def _too_large() -> GrammarError:
    return GrammarError(f"the grammar or phrase list is over the limit of {MAX_WORDS:,} words.")

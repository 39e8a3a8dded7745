"""What may be said: a grammar such as `(bin|lay) (blue|red) [please]`, a list of phrases, or both."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from vsr_runtime.errors import GrammarError
from vsr_runtime.text.normalisation import spoken_words

MAX_WORDS = 200_000
MAX_NESTING = 50
_MAX_CHARACTERS = 20 * MAX_WORDS
_FILE_NAME = re.compile(r"[^()\[\]|#\n]*\w\.[A-Za-z]\w+")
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
        self._words, self.has_rules = 0, rules is not None
        if rules is not None:
            self._parse(rules)
        if phrases is not None:
            self._add_phrases(phrases)
        if not self._words:
            raise GrammarError("there is nothing to say: give at least one phrase or rule with a word in it.")

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(word for arcs in self.arcs for word, _ in arcs))

    @property
    def phrases(self) -> list[tuple[str, ...]]:
        return list(self._spellings)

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

    def accepts(self, words: Sequence[str]) -> bool:
        states = self.reachable([self.START])
        for word in words:
            states = self.reachable(to for state in states for said, to in self.arcs[state] if said == word)
        return self.END in states

    def sentence_lengths(self, words: Sequence[str]) -> list[int]:
        """Of the fewest sentences that these words make one after another. Empty if they make none."""
        ways: dict[int, list[int]] = {0: []}
        for start in range(len(words)):
            states = self.reachable([self.START]) if start in ways else set()
            for end in range(start + 1, len(words) + 1):
                said = (to for state in states for word, to in self.arcs[state] if word == words[end - 1])
                if not (states := self.reachable(said)):
                    break
                if self.END in states and (end not in ways or len(ways[start]) + 1 < len(ways[end])):
                    ways[end] = [*ways[start], end - start]
        return ways.get(len(words), [])

    def choices(self, words: Sequence[str]) -> list[frozenset[str]]:
        """For each word of a sentence, all the words that could have come in its place."""
        states, choices = self.reachable([self.START]), []
        for word in words:
            arcs = [arc for state in states for arc in self.arcs[state]]
            choices.append(frozenset(said for said, _ in arcs))
            states = self.reachable(to for said, to in arcs if said == word)
        return choices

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
            if words and words not in self._spellings:
                self._spellings[words] = phrase.strip()
                self.skips[self._say(self.START, words)].append(self.END)

    def _parse(self, rules: str) -> None:
        """Each line is one rule. Inside brackets a rule may run over several lines."""
        if not isinstance(rules, str):
            raise GrammarError("grammar must be the rules' text. Read the file first.")
        if len(rules) > _MAX_CHARACTERS:
            raise _too_large()
        if _FILE_NAME.fullmatch(rules):
            raise GrammarError(f"grammar must be the rules' text, and {rules!r} names a file. Read it first.")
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
            raise GrammarError(
                f"line {groups[-1][1]}: {groups[-1][0]!r} is never closed. Check the brackets."
            )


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

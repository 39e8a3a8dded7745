"""The sentences that a user is asked to say."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.errors import GrammarError
from vsr_runtime.formats.manifest import Manifest
from vsr_runtime.limits import MAX_TAKES, MIN_TAKES
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import Tokenizer

_EVERYDAY = Path(__file__).with_name("everyday.txt")


def script_for(manifest: Manifest, tokenizer: Tokenizer, sentences: int) -> list[str]:
    if manifest.grammar is not None:
        return covering(Grammar(manifest.grammar), sentences)
    if manifest.output == "class":
        texts = [tokenizer.spell([token]) for token in range(len(tokenizer))]
    else:
        texts = _EVERYDAY.read_text(encoding="utf-8").splitlines()
    return list(islice(cycle(texts), sentences))


def script_of(phrases: Sequence[str], tokenizer: Tokenizer, takes: int) -> list[str]:
    """In rounds, so that a phrase's takes differ as they will in use."""
    TokenGraph(Grammar(phrases=phrases), tokenizer)
    distinct: dict[tuple[str, ...], str] = {}
    for phrase in phrases:
        distinct.setdefault(spoken_words(phrase), " ".join(phrase.split()))
    script = list(distinct.values()) * max(takes, -(-MIN_TAKES // len(distinct)))
    if len(script) > MAX_TAKES:
        raise GrammarError(
            f"that makes {len(script)} clips, and the limit is {MAX_TAKES}. Use fewer phrases."
        )
    return script


def covering(grammar: Grammar, count: int) -> list[str]:
    """At each choice it takes a turn that it has taken least. A longer script starts with the shorter."""
    rng = np.random.default_rng(0)
    script: list[str] = []
    taken: Counter[tuple[int, int]] = Counter()
    while len(script) < count:
        state, words = grammar.START, []
        while state != grammar.END:
            turns = [*grammar.arcs[state], *(("", to) for to in grammar.skips[state])]
            turn = int(
                np.argmin([taken[state, index] for index in range(len(turns))] + rng.random(len(turns)))
            )
            taken[state, turn] += 1
            word, state = turns[turn]
            words += [word] if word else []
        script += [" ".join(words)] if words else []
    return script

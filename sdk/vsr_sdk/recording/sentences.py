"""The sentences that tune a prompt to an engine's own vocabulary."""

from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from vsr_runtime.formats.manifest import Manifest
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import open_tokenizer

_EVERYDAY = Path(__file__).with_name("everyday.txt")


def sentences_for(manifest: Manifest, sentences: int) -> list[str]:
    if manifest.grammar is not None:
        return covering(Grammar(manifest.grammar), sentences)
    if manifest.output == "class":
        tokenizer = open_tokenizer(manifest.tokens, None)
        texts = [tokenizer.spell([token]) for token in range(len(tokenizer))]
    else:
        texts = _EVERYDAY.read_text(encoding="utf-8").splitlines()
    return list(islice(cycle(texts), sentences))


def covering(grammar: Grammar, count: int) -> list[str]:
    """Random walks that prefer each state's least used arc. A longer script starts with the shorter."""
    rng = np.random.default_rng(0)
    script: list[str] = []
    used: Counter[tuple[int, int]] = Counter()
    while len(script) < count:
        state, words = grammar.START, []
        while state != grammar.END:
            arcs = [*grammar.arcs[state], *(("", to) for to in grammar.skips[state])]
            arc = int(np.argmin([used[state, index] for index in range(len(arcs))] + rng.random(len(arcs))))
            used[state, arc] += 1
            word, state = arcs[arc]
            words += [word] if word else []
        script += [" ".join(words)] if words else []
    return script

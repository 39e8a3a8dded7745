"""Whether the sentences that a user enrolled with are their own wording."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.ngram_lm import NgramLm, count_sequences
from vsr_runtime.text.tokenizer import BaseTokenizer
from vsr_train.data.takes import Take
from vsr_train.enrolment.missing_words import is_lopsided

_FOLDS, _STANDARD_ERRORS = 5, 2


def script_ngrams(
    takes: Sequence[Take], grammar: Grammar | None, text_tokenizer: BaseTokenizer
) -> Counter[str]:
    """Nothing, unless the sentences foretell each other beyond chance, which a dictated script does not."""
    if is_lopsided(takes, grammar):
        return Counter()
    sentences, gains = sorted(take.words for take in takes), []  # repeats fall in different folds
    for fold in range(_FOLDS):
        others = [words for index, words in enumerate(sentences) if index % _FOLDS != fold]
        lm = NgramLm(count_sequences(others), None if grammar else text_tokenizer.rarity)
        for words in sentences[fold::_FOLDS]:
            lm_state = lm.start()
            for word, choices in zip(words, grammar.choices(words) if grammar else words, strict=True):
                lm_state = lm_state.after(word, True, len(choices))
            gains.append(lm_state.final)
    by_chance = _STANDARD_ERRORS * np.std(gains) / np.sqrt(len(gains))
    return count_sequences(sentences if np.mean(gains) > by_chance else [])

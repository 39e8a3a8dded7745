"""A user's own words and word sequences: from what they enrolled with, and from a file of their text."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from vsr_runtime.errors import LabelError
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.ngram_lm import NgramLm, count_sequences
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.text_file import read_text
from vsr_runtime.text.tokenizer import BaseTokenizer
from vsr_train.data.takes import Take
from vsr_train.enrolment.missing_words import is_lopsided

MAX_SEQUENCES = 5000
MAX_TEXT_BYTES = 5 << 20
_LONGEST_WORD = 40
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_FOLDS = 5


def read_user_text(path: Path, text_tokenizer: BaseTokenizer) -> Counter[str]:
    """Words that the model cannot spell are passed over."""

    @cache
    def spellable(word: str) -> bool:
        try:
            return len(word) <= _LONGEST_WORD and bool(text_tokenizer.encode_word(word))
        except LabelError:
            return False

    def runs(text: str) -> Iterator[list[str]]:
        for sentence in _SENTENCE_END.split(text):
            yield from (list(run) for usable, run in groupby(spoken_words(sentence), spellable) if usable)

    counts = count_sequences(runs(read_text(path, LabelError, MAX_TEXT_BYTES)))
    if not counts:
        raise LabelError(f"{path}: there is no word here that the model can spell. Use plain English text.")
    return counts


def script_ngrams(
    takes: Sequence[Take], grammar: Grammar | None, text_tokenizer: BaseTokenizer
) -> Counter[str]:
    """Nothing, unless the sentences foretell each other. A dictated script is not the user's wording."""
    if is_lopsided(takes, grammar):
        return Counter()
    sentences, gain = [take.words for take in takes], 0.0
    for fold in range(_FOLDS):
        others = [words for index, words in enumerate(sentences) if index % _FOLDS != fold]
        lm = NgramLm(count_sequences(others), None if grammar else text_tokenizer.rarity)
        for words in sentences[fold::_FOLDS]:
            lm_state = lm.start()
            for word, choices in zip(words, grammar.choices(words) if grammar else words, strict=True):
                lm_state = lm_state.after(word, True, len(choices))
            gain += lm_state.final
    return count_sequences(sentences if gain > 0 else [])


def commonest(counts: Mapping[str, int], limit: int = MAX_SEQUENCES) -> dict[str, int]:
    """Every word that fits comes first, as a name said once is what a model knows least."""
    words = sorted((item for item in counts.items() if " " not in item[0]), key=lambda item: -item[1])
    kept = dict(words[: limit * 2 // 3])
    longer = sorted(
        (item for item in counts.items() if " " in item[0]), key=lambda i: (-i[1], i[0].count(" "))
    )
    return dict(sorted((kept | dict(longer[: limit - len(kept)])).items()))

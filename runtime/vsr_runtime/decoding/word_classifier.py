"""One clip, one word: the decoder of networks that classify."""

from collections.abc import Mapping

import numpy as np

from vsr_runtime.decoding.hypothesis import MOST_ALTERNATIVES, entropy
from vsr_runtime.decoding.transcript import Alternative, Hypothesis, Word
from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import Tokenizer

# The allowed words must have at least this much probability among all that the model knows.
_NO_MATCH_BELOW = np.log(0.02)


class WordClassifier:
    def __init__(self, tokenizer: Tokenizer, grammar: Grammar | None) -> None:
        self._tokenizer, self._grammar = tokenizer, grammar
        self._allowed = list(range(len(tokenizer)))
        if grammar is not None:
            words = grammar.words
            if longer := [word for word in words if not grammar.accepts([word])]:
                raise GrammarError(
                    f"this model reads one word a clip, and {longer[0]!r} is part of a phrase."
                )
            try:
                self._allowed = tokenizer.encode(words)
            except LabelError as error:
                raise GrammarError(str(error)) from error

    def with_lm(self, ngrams: Mapping[str, int] | None) -> "WordClassifier":
        return self

    def evidence(self, encoding: Encoding) -> float:
        return float(np.logaddexp.reduce(encoding.log_probs[0, self._allowed]))

    def decode(self, encoding: Encoding, start: float = 0.0, end: float = 0.0) -> Hypothesis:
        """The word spans the clip."""
        log_probs, evidence = encoding.log_probs[0], self.evidence(encoding)
        ranked = sorted(self._allowed, key=lambda token: -log_probs[token])[:MOST_ALTERNATIVES]
        words = [self._tokenizer.spell([token]) for token in ranked]
        texts = [self._grammar.spelling([word]) for word in words] if self._grammar else words
        shares = np.exp(log_probs[ranked] - evidence).clip(max=1).tolist()
        return Hypothesis(
            texts[0],
            shares[0],
            (Word(words[0], round(start, 3), round(end, 3), shares[0]),),
            reason="no match" if evidence < _NO_MATCH_BELOW else None,
            alternatives=tuple(map(Alternative, texts, shares)),
            fits=(float(log_probs[ranked[0]]),),
            judged=True,
            entropies=(entropy(encoding.log_probs),),
            clip_entropy=entropy(encoding.log_probs),
        )

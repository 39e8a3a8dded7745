"""One clip, one word: the decoder of networks that classify."""

from collections.abc import Mapping

import numpy as np

from vsr_runtime.decoding.evidence import entropy, word_features
from vsr_runtime.decoding.hypothesis import MOST_ALTERNATIVES, Hypothesis
from vsr_runtime.decoding.transcript import Alternative, Word
from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.formats.calibration import mode_of
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.limits import MAX_SECONDS
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.hotwords import Hotwords
from vsr_runtime.text.tokenizer import Tokenizer


class WordClassifier:
    def __init__(self, tokenizer: Tokenizer, grammar: Grammar | None) -> None:
        self._tokenizer, self._grammar = tokenizer, grammar
        self.mode = mode_of("class", closed=grammar is not None)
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

    def with_lm(self, ngrams: Mapping[str, int] | None, hotwords: Hotwords | None = None) -> "WordClassifier":
        return self

    def total_log_prob(self, encoding: Encoding) -> float:
        return float(np.logaddexp.reduce(encoding.log_probs[0, self._allowed]))

    def decode(self, encoding: Encoding) -> Hypothesis:
        log_probs = encoding.log_probs[0]
        ranked = sorted(self._allowed, key=lambda token: -log_probs[token])[:MOST_ALTERNATIVES]
        words = [self._tokenizer.spell([token]) for token in ranked]
        texts = [self._grammar.spelling([word]) for word in words] if self._grammar else words
        shares = np.exp(log_probs[ranked] - self.total_log_prob(encoding)).clip(max=1).tolist()
        spread = entropy(encoding.log_probs)
        return Hypothesis(
            mode=self.mode,
            text=texts[0],
            words=(Word(words[0], 0, MAX_SECONDS, shares[0]),),  # it lasts as long as the span does
            share=shares[0],
            alternatives=tuple(map(Alternative, texts, shares)),
            evidence={"word_gap": float(log_probs.max() - log_probs[ranked[0]]), "entropy": spread},
            word_features=word_features(
                words[:1], shares[:1], -log_probs[ranked[:1]], [spread], spread / len(words[0])
            ),
            may_go_on=False,
        )

"""What the decoders that search share: the space of texts, and the way from the best ones to a hypothesis."""

import copy
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from vsr_runtime.decoding.alignment import word_slices
from vsr_runtime.decoding.evidence import features_of_words, fit_of
from vsr_runtime.decoding.hypothesis import MOST_ALTERNATIVES, Hypothesis, timed_words
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.decoding.transcript import Alternative
from vsr_runtime.errors import LabelError
from vsr_runtime.formats.calibration import mode_of
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.hotwords import Hotwords
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import BaseTokenizer, Tokenizer

Own = TypeVar("Own", bound="SearchDecoder")


class SearchDecoder(ABC):
    def __init__(
        self, kind: str, tokenizer: Tokenizer, grammar: Grammar | None, text_tokenizer: BaseTokenizer
    ) -> None:
        """`tokenizer` is that of the CTC head, which times and checks the words whoever wrote them."""
        self.mode, self._tokenizer = mode_of(kind, grammar is not None), tokenizer
        self._space = SearchSpace(text_tokenizer, TokenGraph(grammar, text_tokenizer) if grammar else None)

    @abstractmethod
    def _search(self, encoding: Encoding, space: SearchSpace) -> list[ScoredTokens]:
        """Likeliest first."""

    def with_lm(self: Own, ngrams: Mapping[str, int] | None, hotwords: Hotwords | None = None) -> Own:
        decoder = copy.copy(self)
        decoder._space = self._space.with_lm(ngrams, hotwords.spellings if hotwords else ())
        return decoder

    def total_log_prob(self, encoding: Encoding) -> float:
        if self._space.graph is None:
            return 0.0
        found = self._search(encoding, replace(self._space, lm=None))
        return float(np.logaddexp.reduce([one.log_prob for one in found if one.is_whole]))

    def decode(self, encoding: Encoding) -> Hypothesis:
        # A grammar always has a nearest sentence, and a decoder network a likeliest one.
        if not (encoding.has_speech if self._space.graph else encoding.has_tokens):
            return Hypothesis(self.mode, has_speech=False)
        found = self._search(encoding, self._space)
        best = self._best_of([one for one in found if one.is_whole], encoding)
        return (
            replace(best, start=self._best_of(found[:1], encoding))
            if found and not found[0].is_whole
            else best
        )

    def _best_of(self, found: Sequence[ScoredTokens], encoding: Encoding) -> Hypothesis:
        sentences, graph = [self._words(one.tokens) for one in found], self._space.graph
        if not sentences or not (best := sentences[0]):
            return Hypothesis(self.mode, has_speech=not sentences)
        scores = np.array([one.log_prob for one in found])
        whole = np.logaddexp.reduce(scores)
        shares = np.exp(scores - whole).tolist()
        agreement = [
            sum(share for share, other in zip(shares, sentences, strict=True) if _agrees(best, other, index))
            for index in range(len(best))
        ]
        texts: dict[str, float] = defaultdict(float)
        for words, share in zip(sentences, shares, strict=True):
            texts[self._written(words)] += share
        alternatives = tuple(Alternative(text, min(share, 1.0)) for text, share in texts.items() if text)
        fit = fit_of(self._head_tokens(found[0].tokens, best), len(best), encoding, self._tokenizer)
        return Hypothesis(
            mode=self.mode,
            text=alternatives[0].text,
            words=timed_words(best, fit.spans, agreement),
            # Free text also competes with all that the search passed by.
            share=alternatives[0].share * (1.0 if graph else float(np.exp(min(whole, 0)))),
            alternatives=alternatives[:MOST_ALTERNATIVES],
            evidence=fit.evidence,
            word_features=features_of_words(best, agreement, fit, encoding.log_probs),
            may_go_on=graph is None or bool(graph.grammar.choices([*best, ""])[-1]),
        )

    def _written(self, words: Sequence[str]) -> str:
        return self._space.graph.grammar.spelling(words) if self._space.graph else " ".join(words)

    def _words(self, tokens: Sequence[int]) -> list[str]:
        text_tokenizer, graph = self._space.text_tokenizer, self._space.graph
        words = [text_tokenizer.spell(tokens[word]) for word in word_slices(tokens, text_tokenizer)]
        if graph is not None and graph.unfolded:
            words = [graph.unfolded.get(word, word) for word in words]
        # A language model may add punctuation.
        return words if isinstance(text_tokenizer, Tokenizer) else list(spoken_words(" ".join(words)))

    def _head_tokens(self, tokens: Sequence[int], words: Sequence[str]) -> Sequence[int]:
        if self._space.text_tokenizer is self._tokenizer:
            return tokens
        with suppress(LabelError):
            return self._tokenizer.encode(words)
        return []


def _agrees(best: list[str], other: list[str], index: int) -> bool:
    """Whether `other` has this word in the same place, counted from either end."""
    places = (index, index + len(other) - len(best))
    return any(0 <= place < len(other) and other[place] == best[index] for place in places)

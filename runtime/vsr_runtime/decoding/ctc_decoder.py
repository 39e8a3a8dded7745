"""Reads with CTC alone: greedily, or by a search within a grammar and a user's n-gram LM."""

import math
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.alignment import align_tokens, word_slices, word_spans
from vsr_runtime.decoding.beam_search import beam_search
from vsr_runtime.decoding.evidence import features_of_words, fit_of
from vsr_runtime.decoding.hypothesis import Hypothesis, timed_words
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.search_decoder import SearchDecoder
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import BLANK, Tokenizer

_PARTIAL_BEAM = 8


class CtcDecoder(SearchDecoder):
    def __init__(self, tokenizer: Tokenizer, grammar: Grammar | None) -> None:
        super().__init__("ctc", tokenizer, grammar, tokenizer)

    def decode(self, encoding: Encoding) -> Hypothesis:
        if self._space.graph is None and self._space.lm is None and encoding.has_tokens:
            return self._greedy(encoding)
        return super().decode(encoding)

    def so_far(self, encoding: Encoding) -> Hypothesis:
        """The words of a sentence that is still being said."""
        if (graph := self._space.graph) is None:
            return self._greedy(encoding)
        start = self._best_of(
            beam_search(encoding.log_probs, self._space, _PARTIAL_BEAM, whole=False), encoding
        )
        words = start.words
        if words and words[-1].word not in graph.grammar.choices([word.word for word in words])[-1]:
            words = words[:-1]
        share = min((word.confidence for word in words), default=0.0)
        return Hypothesis(self.mode, " ".join(word.word for word in words), words, share)

    def sentence_ends(self, encoding: Encoding, goes_on: bool = False) -> list[int]:
        """The frame at which each sentence ends, by a search in which one may follow another.

        If the speech `goes_on`, the last words are left for the next span.
        """
        log_probs, graph = encoding.log_probs, self._space.graph
        if graph is None:
            return [_longest_pause(log_probs) if goes_on else len(log_probs)]
        found = beam_search(log_probs, SearchSpace(self._tokenizer, graph.looped()))
        tokens = next((one.tokens for one in found if one.is_whole or goes_on), ())
        words = self._words(tokens)
        counts = range(len(words) - 1, 0, -1) if goes_on else [len(words)]
        lengths = next(filter(None, (graph.grammar.sentence_lengths(words[:count]) for count in counts)), [])
        if len(lengths) < 2 - goes_on:
            return [len(log_probs)]
        spans = word_spans(
            align_tokens(log_probs, tokens), word_slices(tokens, self._tokenizer), len(log_probs)
        )
        between = [*np.rint((spans[:-1, 1] + spans[1:, 0]) / 2).astype(int).tolist(), len(log_probs)]
        return [between[end - 1] for end in accumulate(lengths)]

    def _search(self, encoding: Encoding, space: SearchSpace) -> list[ScoredTokens]:
        return beam_search(encoding.log_probs, space)

    def _greedy(self, encoding: Encoding) -> Hypothesis:
        likeliest = (int(token) for token, _ in groupby(encoding.log_probs.argmax(axis=1)))
        tokens = [token for token in likeliest if token not in self._tokenizer.unspoken]
        if not (slices := word_slices(tokens, self._tokenizer)):
            return Hypothesis(self.mode, has_speech=False)
        words = self._words(tokens)
        fit = fit_of(tokens, len(words), encoding, self._tokenizer)
        chances = [math.exp(-loss * len(tokens[word])) for loss, word in zip(fit.losses, slices, strict=True)]
        hypothesis = Hypothesis(
            self.mode, " ".join(words), timed_words(words, fit.spans, chances), math.prod(chances)
        )
        return replace(hypothesis, word_features=features_of_words(words, chances, fit, encoding.log_probs))


def _longest_pause(log_probs: Floats) -> int:
    """The middle of the longest run of blanks in the second half."""
    half = len(log_probs) // 2
    bounds = np.r_[half - 1, half + np.flatnonzero(log_probs[half:, BLANK] < np.log(0.5)), len(log_probs)]
    longest = np.diff(bounds).argmax()
    return int(bounds[longest] + bounds[longest + 1] + 1) // 2

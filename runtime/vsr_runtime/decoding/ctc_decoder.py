"""Reads with CTC alone: greedily, or by a search within a grammar and a user's n-gram LM."""

import math
from dataclasses import replace
from itertools import accumulate, groupby

from vsr_runtime.decoding.alignment import align_tokens, word_slices, word_spans
from vsr_runtime.decoding.beam_search import beam_search
from vsr_runtime.decoding.evidence import features_of_words, fit_of
from vsr_runtime.decoding.hypothesis import Hypothesis, timed_words
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.search_decoder import SearchDecoder
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import Tokenizer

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

    def sentence_ends(self, encoding: Encoding, whole: bool = True) -> list[int]:
        """The frames between sentences, if the clip is read as several.

        Unless `whole`, the last may break off.
        """
        if (graph := self._space.graph) is None:
            return []
        found = beam_search(encoding.log_probs, SearchSpace(self._tokenizer, graph.looped()))
        tokens = next((one.tokens for one in found if one.is_whole or not whole), ())
        words = self._words(tokens)
        if not whole:
            said = (
                count
                for count in range(len(words) - 1, 0, -1)
                if graph.grammar.sentence_lengths(words[:count])
            )
            lengths = graph.grammar.sentence_lengths(words[: next(said, 0)])
        else:
            lengths = graph.grammar.sentence_lengths(words)[:-1]
        if not lengths:
            return []
        frames = align_tokens(encoding.log_probs, tokens)
        spans = word_spans(frames, word_slices(tokens, self._tokenizer), len(encoding.log_probs))
        return [round((spans[end - 1, 1] + spans[end, 0]) / 2) for end in accumulate(lengths)]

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

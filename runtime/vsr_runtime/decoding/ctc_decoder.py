"""CTC log-probabilities to a transcript: greedy, or searched within a grammar and a user's n-gram LM."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.alignment import word_slices
from vsr_runtime.decoding.beam_search import beam_search
from vsr_runtime.decoding.hypothesis import aligned, entropies_of, entropy, timed_words, transcript_of
from vsr_runtime.decoding.prefix import SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.decoding.transcript import Hypothesis, Transcript
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.limits import FPS
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import BLANK, Tokenizer

_SILENT_ABOVE = np.log(0.05)
_FUSION_WEIGHT = 1.0
_PARTIAL_BEAM = 8


def is_silent(log_probs: Floats) -> bool:
    """A grammar always has a nearest sentence, and a decoder a likeliest one. So this is asked first."""
    return bool(log_probs[:, BLANK].sum() > _SILENT_ABOVE)


class CtcDecoder:
    """With no grammar and no LM, it takes the likeliest token of each frame."""

    def __init__(self, tokenizer: Tokenizer, grammar: Grammar | None) -> None:
        self._tokenizer = tokenizer
        self._space = SearchSpace(tokenizer, TokenGraph(grammar, tokenizer) if grammar else None)

    def with_lm(self, ngrams: Mapping[str, int] | None) -> "CtcDecoder":
        decoder = copy.copy(self)
        decoder._space = self._space.with_lm(ngrams, _FUSION_WEIGHT)
        return decoder

    def evidence(self, encoding: Encoding) -> float:
        if self._space.graph is None:
            return 0.0
        found = beam_search(encoding.log_probs, replace(self._space, lm=None))
        return float(np.logaddexp.reduce([hypothesis.log_prob for hypothesis in found]))

    def decode(self, encoding: Encoding, start: float = 0.0, end: float = 0.0) -> Hypothesis:
        log_probs, space = encoding.log_probs, self._space
        if is_silent(log_probs):
            return Hypothesis(reason="no speech")
        if space.graph is None and space.lm is None:
            return self._greedy(log_probs, start)
        return transcript_of(beam_search(log_probs, space), space, log_probs, self._tokenizer, start)

    def so_far(self, encoding: Encoding, start: float) -> Transcript:
        """The words of a sentence that is still being said."""
        log_probs, graph = encoding.log_probs, self._space.graph
        if graph is None:
            hypothesis = self._greedy(log_probs, start)
            return Transcript(hypothesis.text, hypothesis.confidence, hypothesis.words)
        found = beam_search(log_probs, self._space, _PARTIAL_BEAM, whole=False)
        words = transcript_of(found, self._space, log_probs, self._tokenizer, start).words
        if words and words[-1].word not in graph.grammar.choices([word.word for word in words])[-1]:
            words = words[:-1]
        sureness = min((word.confidence for word in words), default=0.0)
        return Transcript(" ".join(word.word for word in words), sureness, words)

    def sentence_ends(self, encoding: Encoding) -> list[int]:
        """The frames between sentences, if the clip is read as several in a row."""
        if (graph := self._space.graph) is None:
            return []
        space = SearchSpace(self._tokenizer, graph.looped())
        found = beam_search(encoding.log_probs, space)
        words = transcript_of(found[:1], space, encoding.log_probs, self._tokenizer, 0.0).words
        ends = accumulate(graph.grammar.sentence_lengths([word.word for word in words])[:-1])
        return [round(FPS * (words[end - 1].end + words[end].start) / 2) for end in ends]

    def _greedy(self, log_probs: Floats, start: float) -> Hypothesis:
        likeliest = (int(token) for token, _ in groupby(log_probs.argmax(axis=1)))
        tokens = [token for token in likeliest if token not in self._tokenizer.unspoken]
        slices = word_slices(tokens, self._tokenizer)
        if not slices:
            return Hypothesis(reason="no speech")
        words = [self._tokenizer.spell(tokens[word]) for word in slices]
        spans, fits = aligned(tokens, len(words), log_probs, self._tokenizer)
        chances = [math.exp(fit * len(tokens[word])) for fit, word in zip(fits, slices, strict=True)]
        timed = timed_words(words, spans, chances, start)
        entropies, clip_entropy = entropies_of(log_probs, spans), entropy(log_probs)
        return Hypothesis(
            " ".join(words),
            math.prod(chances),
            timed,
            fits=fits,
            entropies=entropies,
            clip_entropy=clip_entropy,
        )

"""Reads a user's own phrases by their enrolled takes and by CTC together. The rest goes to a decoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vsr_runtime.decoding.ctc_decoder import is_silent
from vsr_runtime.decoding.ctc_prefix import text_log_prob
from vsr_runtime.decoding.decoder import Decoder
from vsr_runtime.decoding.hypothesis import MOST_ALTERNATIVES, aligned, timed_words
from vsr_runtime.decoding.rejection import mismatches
from vsr_runtime.decoding.transcript import Alternative, Hypothesis
from vsr_runtime.formats.templates import Templates
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.templates import phrase_distances
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import Tokenizer

# In nats for each unit of distance, and what the sum of the two scores is divided by to give odds.
_DISTANCE_WEIGHT, _TEMPERATURE = 140.0, 5.0
_SHORTLIST = 8
_WORST_SPELLING = -200.0
_PLAINLY_THE_PHRASE = 0.75


@dataclass(frozen=True)
class PhraseMatcher:
    decoder: Decoder
    grammar: Grammar
    """All that may be said. It may allow only some of the phrases."""
    tokenizer: Tokenizer
    templates: Templates
    phrases: Sequence[tuple[str, ...]]
    covers_all: bool

    @classmethod
    def of(
        cls,
        decoder: Decoder,
        grammar: Grammar,
        tokenizer: Tokenizer,
        templates: Templates,
        texts: Sequence[str],
    ) -> "PhraseMatcher":
        phrases = list(map(spoken_words, texts))
        known = {phrases[index] for index in templates.index.phrases}
        covers_all = not grammar.has_rules and known.issuperset(grammar.phrases)
        return cls(decoder, grammar, tokenizer, templates, phrases, covers_all)

    def with_lm(self, ngrams: Mapping[str, int] | None) -> "PhraseMatcher":
        return replace(self, decoder=self.decoder.with_lm(ngrams))

    def evidence(self, encoding: Encoding) -> float:
        return self.decoder.evidence(encoding)

    def decode(self, encoding: Encoding, start: float = 0.0, end: float = 0.0) -> Hypothesis:
        if is_silent(encoding.log_probs):
            return Hypothesis(reason="no speech")
        match = self._match(encoding, start)
        if match is None:
            return self.decoder.decode(encoding, start, end)
        if self.covers_all or (not match.reason and -match.fits[0] < _PLAINLY_THE_PHRASE):
            return match
        other = self.decoder.decode(encoding, start, end)
        if spoken_words(other.text) in self.phrases or not other.words:
            return match
        return other if match.reason or not mismatches(other) else match

    def _match(self, encoding: Encoding, start: float) -> Hypothesis | None:
        """Every enrolled phrase competes, so that one that is not allowed is not taken for its neighbour."""
        log_probs, limit = encoding.log_probs, self.templates.index.limit
        distances = {self.phrases[at]: own for at, own in phrase_distances(self.templates, log_probs).items()}
        nearest = sorted(distances, key=distances.__getitem__)
        allowed = [words for words in nearest if self.grammar.accepts(words)][:_SHORTLIST]
        if not allowed:
            return None
        scores = {
            words: max(text_log_prob(log_probs, self.tokenizer.encode(words)), _WORST_SPELLING)
            - _DISTANCE_WEIGHT * distances[words]
            for words in dict.fromkeys(nearest[:_SHORTLIST] + allowed)
        }
        allowed.sort(key=lambda words: -scores[words])
        whole, best = np.logaddexp.reduce(np.array([*scores.values()]) / _TEMPERATURE), allowed[0]
        shares = [min(float(np.exp(scores[words] / _TEMPERATURE - whole)), 1.0) for words in allowed]
        spans, _ = aligned(self.tokenizer.encode(best), len(best), log_probs, self.tokenizer)
        matches = distances[best] <= limit and scores[best] == max(scores.values())
        return Hypothesis(
            self.grammar.spelling(best),
            shares[0],
            timed_words(best, spans, shares[:1] * len(best), start),
            reason=None if matches else "no match",
            alternatives=tuple(map(Alternative, map(self.grammar.spelling, allowed), shares))[
                :MOST_ALTERNATIVES
            ],
            fits=(-distances[best] / limit,) * len(best),
            entropies=(1.0,) * len(best),
            clip_entropy=sum(map(len, best)),
            judged=True,
            by_template=True,
        )

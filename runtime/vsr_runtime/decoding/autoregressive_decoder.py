"""Transcripts from a decoder network: an attention decoder together with CTC, or a language model."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vsr_runtime.decoding.ctc_decoder import is_silent
from vsr_runtime.decoding.hypothesis import transcript_of
from vsr_runtime.decoding.joint_search import joint_search
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.decoding.transcript import Hypothesis
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import BaseTokenizer, Tokenizer

# A decoder network knows much about wording already, which shallow fusion must not count twice.
_FUSION_WEIGHT = 0.5
# Nobody says more tokens a frame than this, so a model that repeats itself stops there.
_TOKENS_PER_FRAME = {"attention": 1.0, "llm": 0.5}


class AutoregressiveDecoder:
    def __init__(
        self,
        tokenizer: Tokenizer,
        grammar: Grammar | None,
        text_tokenizer: BaseTokenizer,
        kind: str,
        beam: int,
    ) -> None:
        """`tokenizer` is the CTC head's, and `text_tokenizer` the decoder network's."""
        self._tokenizer, self._kind, self._beam = tokenizer, kind, beam
        self._space = SearchSpace(text_tokenizer, TokenGraph(grammar, text_tokenizer) if grammar else None)

    def with_lm(self, ngrams: Mapping[str, int] | None) -> "AutoregressiveDecoder":
        decoder = copy.copy(self)
        decoder._space = self._space.with_lm(ngrams, _FUSION_WEIGHT)
        return decoder

    def evidence(self, encoding: Encoding) -> float:
        if self._space.graph is None:
            return 0.0
        found = self._search(encoding, replace(self._space, lm=None))
        return float(np.logaddexp.reduce([hypothesis.log_prob for hypothesis in found]))

    def decode(self, encoding: Encoding, start: float = 0.0, end: float = 0.0) -> Hypothesis:
        if is_silent(encoding.log_probs):
            return Hypothesis(reason="no speech")
        found = self._search(encoding, self._space)
        return transcript_of(found, self._space, encoding.log_probs, self._tokenizer, start)

    def _search(self, encoding: Encoding, space: SearchSpace) -> list[ScoredTokens]:
        assert encoding.text_model is not None
        ctc = encoding.log_probs if self._kind == "attention" else None
        longest = int(np.ceil(len(encoding.log_probs) * _TOKENS_PER_FRAME[self._kind]))
        return joint_search(encoding.text_model, ctc, space, self._beam, longest)

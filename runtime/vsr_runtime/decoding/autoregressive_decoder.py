"""Transcripts from a decoder network: an attention decoder together with CTC, or a language model."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vsr_runtime.decoding.ctc_decoder import is_silent
from vsr_runtime.decoding.hypothesis import transcript_of
from vsr_runtime.decoding.joint_search import joint_search
from vsr_runtime.decoding.prefix import Hypothesis, SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.decoding.transcript import Guess
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import Speller, Tokenizer

# A decoder network knows much about wording already, which habits must not count twice.
_HABIT_WEIGHT = 0.5
# Nobody says more tokens a frame than this, so a model that repeats itself stops there.
_TOKENS_PER_FRAME = {"attention": 1.0, "llm": 0.5}


class WritingDecoder:
    def __init__(
        self, tokenizer: Tokenizer, grammar: Grammar | None, speller: Speller, kind: str, beam: int
    ) -> None:
        """`tokenizer` is the CTC head's, and `speller` the decoder network's."""
        self._tokenizer, self._kind, self._beam = tokenizer, kind, beam
        self._space = SearchSpace(speller, TokenGraph(grammar, speller) if grammar else None)

    def leaning(self, habits: Mapping[str, int] | None) -> "WritingDecoder":
        decoder = copy.copy(self)
        decoder._space = self._space.leaning(habits, _HABIT_WEIGHT)
        return decoder

    def evidence(self, encoding: Encoding) -> float:
        if self._space.graph is None:
            return 0.0
        found = self._search(encoding, replace(self._space, habits=None))
        return float(np.logaddexp.reduce([hypothesis.log_prob for hypothesis in found]))

    def decode(self, encoding: Encoding, start: float = 0.0, end: float = 0.0) -> Guess:
        if is_silent(encoding.log_probs):
            return Guess(reason="no speech")
        found = self._search(encoding, self._space)
        return transcript_of(found, self._space, encoding.log_probs, self._tokenizer, start)

    def _search(self, encoding: Encoding, space: SearchSpace) -> list[Hypothesis]:
        assert encoding.text_model is not None
        ctc = encoding.log_probs if self._kind == "attention" else None
        longest = int(np.ceil(len(encoding.log_probs) * _TOKENS_PER_FRAME[self._kind]))
        return joint_search(encoding.text_model, ctc, space, self._beam, longest)

"""Reads with a decoder network: an attention decoder together with CTC, or a language model."""

import math

from vsr_runtime.decoding.joint_search import joint_search
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.search_decoder import SearchDecoder
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import BaseTokenizer, Tokenizer

# The length limit, which stops a model that repeats itself. Real speech stays well below it.
_TOKENS_PER_FRAME = {"attention": 1.0, "llm": 0.5}


class AutoregressiveDecoder(SearchDecoder):
    def __init__(
        self,
        kind: str,
        tokenizer: Tokenizer,
        grammar: Grammar | None,
        text_tokenizer: BaseTokenizer,
        beam: int,
        lm_weight: float,
    ) -> None:
        super().__init__(kind, tokenizer, grammar, text_tokenizer)
        self._kind, self._beam, self._lm_weight = kind, beam, lm_weight

    def _search(self, encoding: Encoding, space: SearchSpace) -> list[ScoredTokens]:
        assert encoding.text_model is not None
        ctc = encoding.log_probs if self._kind == "attention" else None
        longest = math.ceil(len(encoding.log_probs) * _TOKENS_PER_FRAME[self._kind])
        return joint_search(encoding.text_model, ctc, space, self._beam, longest, self._lm_weight)

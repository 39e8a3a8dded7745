"""From what the network made of a span to a hypothesis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from vsr_runtime.decoding.autoregressive_decoder import AutoregressiveDecoder
from vsr_runtime.decoding.ctc_decoder import CtcDecoder
from vsr_runtime.decoding.hypothesis import Hypothesis
from vsr_runtime.decoding.joint_search import LM_WEIGHT
from vsr_runtime.decoding.word_classifier import WordClassifier
from vsr_runtime.formats.manifest import Output
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.hotwords import Hotwords
from vsr_runtime.text.tokenizer import BaseTokenizer, Tokenizer

_BEAMS = {"attention": 40, "llm": 4}


class Decoder(Protocol):
    mode: str

    def decode(self, encoding: Encoding) -> Hypothesis: ...

    def total_log_prob(self, encoding: Encoding) -> float:
        """The log-probability of all that may be said, taken together."""

    def with_lm(self, ngrams: Mapping[str, int] | None, hotwords: Hotwords | None = None) -> "Decoder":
        """The same decoder with shallow fusion of a user's n-gram counts, and of hotwords."""


@dataclass(frozen=True)
class DecoderConfig:
    """A decoder network's kind and tokens, and how to search with it."""

    kind: str
    text_tokenizer: BaseTokenizer
    beam: int | None = None
    lm_weight: float = LM_WEIGHT

    @property
    def width(self) -> int:
        return self.beam or _BEAMS[self.kind]


def decoder_for(
    output: Output,
    tokenizer: Tokenizer,
    grammar: Grammar | None,
    decoder_config: DecoderConfig | None = None,
    ngrams: Mapping[str, int] | None = None,
) -> Decoder:
    if output == "class":
        return WordClassifier(tokenizer, grammar)
    if decoder_config is None:
        return CtcDecoder(tokenizer, grammar).with_lm(ngrams)
    kind, text_tokenizer = decoder_config.kind, decoder_config.text_tokenizer
    return AutoregressiveDecoder(
        kind, tokenizer, grammar, text_tokenizer, decoder_config.width, decoder_config.lm_weight
    ).with_lm(ngrams)

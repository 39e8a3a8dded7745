"""What may be said to one reader, and the searches that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vsr_runtime.decoding.confidence import OWN_PHRASES
from vsr_runtime.decoding.ctc_decoder import CtcDecoder
from vsr_runtime.decoding.decoder import Decoder, DecoderConfig, decoder_for
from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import GrammarError
from vsr_runtime.formats.manifest import Output
from vsr_runtime.formats.templates import Templates
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.phrase_matcher import PhraseMatcher
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class DecodingGraph:
    decoder: Decoder
    head: CtcDecoder | None
    """CTC alone, which is quick enough to run while the user still speaks."""
    mode: str
    """The way of reading, which names its calibration."""
    grammar: Grammar | None

    @classmethod
    def of(
        cls,
        output: Output,
        tokenizer: Tokenizer,
        grammar: Grammar | None,
        decoder_config: DecoderConfig | None,
    ) -> "DecodingGraph":
        decoder = decoder_for(output, tokenizer, grammar, decoder_config)
        head = decoder if isinstance(decoder, CtcDecoder) else None
        if decoder_config is not None:
            try:
                head = CtcDecoder(tokenizer, grammar)
            except GrammarError:  # a language model can write what the head cannot spell
                head = None
        return cls(
            decoder, head, mode_of(decoder_config.kind if decoder_config else output, grammar), grammar
        )

    @property
    def is_closed(self) -> bool:
        return self.grammar is not None

    @property
    def has_templates(self) -> bool:
        return isinstance(self.decoder, PhraseMatcher)

    def matching(
        self, tokenizer: Tokenizer, templates: Templates | None, phrases: Sequence[str]
    ) -> "DecodingGraph":
        """With a user's templates of their own phrases."""
        if templates is None or self.grammar is None:
            return self
        matcher = PhraseMatcher.of(self.decoder, self.grammar, tokenizer, templates, phrases)
        return replace(self, decoder=matcher, mode=OWN_PHRASES if matcher.covers_all else self.mode)

    def with_lm(self, ngrams: Mapping[str, int] | None) -> "DecodingGraph":
        return replace(self, decoder=self.decoder.with_lm(ngrams))

    def so_far(self, encoding: Encoding, start: float) -> Transcript:
        return self.head.so_far(encoding, start) if self.head else Transcript()

    def sentence_ends(self, encoding: Encoding) -> list[int]:
        """The frames between sentences that follow each other."""
        return self.head.sentence_ends(encoding) if self.head else []


def mode_of(search: str, grammar: Grammar | None) -> str:
    return f"{search} {'free' if grammar is None else 'grammar' if grammar.has_rules else 'phrases'}"

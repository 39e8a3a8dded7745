"""What may be said to one reader: recorded phrases, which the lips match, and texts, which a decoder
spells."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from vsr_runtime.decoding.ctc_decoder import CtcDecoder
from vsr_runtime.decoding.decoder import Decoder, DecoderConfig, decoder_for
from vsr_runtime.decoding.hypothesis import Hypothesis
from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.formats.manifest import Output
from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.matcher import Matcher, Retime
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.hotwords import Hotwords
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import BaseTokenizer, Tokenizer

_MOST_NAMED = 10


@dataclass(frozen=True)
class Lexicon:
    """What a backbone can read from text alone."""

    output: Output
    tokenizer: Tokenizer
    decoder_config: DecoderConfig | None
    words: Collection[str] | None
    """All that it learned, where those are too few for it to read others."""

    @property
    def text_tokenizer(self) -> BaseTokenizer:
        return self.decoder_config.text_tokenizer if self.decoder_config else self.tokenizer

    def reads(self, word: str) -> bool:
        spellings = (word, self.tokenizer.folded(word))
        if self.words is not None and not any(one in self.words for one in spellings):
            return False
        try:
            self.text_tokenizer.encode_word(word)
        except LabelError:
            return False
        return True


@dataclass(frozen=True)
class DecodingGraph:
    decoder: Decoder | None
    """For the texts that can be spelled. None if there are none."""
    head: CtcDecoder | None
    """CTC alone, which is quick enough to run while the user still speaks."""
    matcher: Matcher | None = None
    hotwords: Hotwords | None = None
    unread: frozenset[str] = frozenset()
    """The words that the backbone cannot read. Their sentences are left to the matcher."""
    grammar: Grammar | None = None
    """The decoder's."""

    @classmethod
    def of(cls, lexicon: Lexicon, grammar: Grammar | None, recorded: Collection[str] = ()) -> "DecodingGraph":
        """Of the sentences that the backbone can read, less the listed phrases that were `recorded`."""
        unread = (
            frozenset(word for word in grammar.words if not lexicon.reads(word)) if grammar else frozenset()
        )
        spelled = grammar and grammar.without_phrases(recorded)
        readable = spelled and spelled.without(unread)
        if grammar is not None and readable is None:
            return cls(None, None, unread=unread)
        decoder = decoder_for(lexicon.output, lexicon.tokenizer, readable, lexicon.decoder_config)
        head = decoder if isinstance(decoder, CtcDecoder) else None
        if lexicon.decoder_config is not None:
            with suppress(GrammarError):  # a language model can write what the head cannot spell
                head = CtcDecoder(lexicon.tokenizer, readable)
        return cls(decoder, head, unread=unread, grammar=readable)

    def with_lm(self, ngrams: Mapping[str, int] | None, hotwords: Hotwords | None = None) -> "DecodingGraph":
        return replace(
            self, decoder=self.decoder and self.decoder.with_lm(ngrams, hotwords), hotwords=hotwords
        )

    def hypotheses(
        self, encoding: Encoding, moving: np.ndarray, sample: Sample | None, retime: Retime
    ) -> list[Hypothesis]:
        """In order of authority: what may not be said, then the user's own phrase, then the decoder's text.

        A recorded sentence of the decoder's own grammar has no more than the decoder: each counts against
        the other.
        """
        matched = [] if self.matcher is None else self.matcher.match(encoding, moving, sample, retime)
        spelled = [] if self.decoder is None else [self.decoder.decode(encoding)]
        within = [one for one in matched if self.grammar and self.grammar.accepts(spoken_words(one.text))]
        beyond = sorted((one for one in matched if one not in within), key=lambda one: one.allowed)
        return [*beyond, *(replace(one, allowed=False) for one in within), *spelled, *within]


def allowed_of(recorded: Mapping[int, str], grammar: Grammar | None) -> dict[int, str]:
    """The recorded phrases that may be said, each as the caller wrote it."""
    found = ((phrase, grammar.written(text) if grammar else text) for phrase, text in recorded.items())
    return {phrase: text for phrase, text in found if text is not None}


def unreadable_problem(grammar: Grammar, unread: Collection[str], recorded: Iterable[str]) -> str | None:
    """What to say if a sentence has a word that the backbone cannot read, and was not recorded."""
    known = set(map(spoken_words, recorded))
    missing = (
        (words for words in grammar.sentences_with(unread) if words not in known) if unread else iter(())
    )
    if not (examples := list(islice(missing, _MOST_NAMED))):
        return None
    words = dict.fromkeys(word for words in examples for word in words if word in unread)
    return (
        f"this model cannot read {', '.join(map(repr, islice(words, _MOST_NAMED)))}, and this "
        "user has not recorded "
        f"{grammar.spelling(examples[0])!r}. Record each such phrase with PhraseBook or "
        "`vsr-sdk record --phrases`, "
        "and read with that prompt."
    )

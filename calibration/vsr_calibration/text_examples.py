"""Reads labelled clips rightly and wrongly, under a grammar and under lists, for the verifier to learn
from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from rapidfuzz.distance import Levenshtein

from vsr_calibration import staging
from vsr_calibration.regression import REAL_TALK, Example
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.limits import FPS
from vsr_runtime.phrases.decoding_graph import DecodingGraph, Lexicon
from vsr_runtime.streaming.recording import spans_of, speech_of
from vsr_runtime.streaming.span_reader import SpanReader
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.vision.gaps import LONGEST_BRIDGE_FRAMES
from vsr_runtime.vision.lip_clip import Framing, LipClip

Words = tuple[str, ...]
Labelled = tuple[LipClip, Words]
_VIEWS, _LONGEST_LIST = 4, 10
# A reading with more of its words wrong than this is not the sentence.
_MOSTLY_WRONG = 0.4


@dataclass(frozen=True)
class _Language:
    graph: DecodingGraph
    grammar: Grammar | None


class TextExamples:
    def __init__(
        self,
        encode: Encode,
        lexicon: Lexicon,
        grammar: Grammar | None,
        clips: Sequence[Labelled],
        free: bool = True,
        framing: Framing | None = None,
    ) -> None:
        """`grammar` is the usual one, if there is one. With `free`, free decoding gets examples too."""
        self._lexicon, self._clips, self._rng = lexicon, clips, np.random.default_rng(0)
        self._framing, self._speech_of = framing, partial(speech_of, framing=framing)
        self._texts = list(dict.fromkeys(words for _, words in clips))
        self._usual = [self._language(grammar)] if grammar else []
        self._free = [self._language(None)] if free else []
        self._reader = SpanReader(encode, DecodingGraph(None, None), Verifier({}))

    def of_clip(self, number: int) -> Iterator[Example]:
        (clip, words), rng = self._clips[number], self._rng
        listed = [*self._usual, self._list_with(words)]
        for view in staging.views_of(clip, _VIEWS, rng):
            wrong = [self._list(self._others(words)), self._list([self._one_word_off(words)])]
            yield from self._read(
                number, "not on the list", self._speech_of(view), words, [*listed, *self._free, *wrong]
            )
        if (bounds := self._word_bounds(clip, words)) is None:
            return
        first, end = bounds[0], bounds[-1]
        glitch = staging.with_gap(clip, int(rng.integers(first, end)), int(rng.integers(1, 4)))
        yield from self._read(number, "a glitch", self._speech_of(glitch), words, listed)
        leisurely = staging.slowed(clip, rng.uniform(1.1, 1.5))
        yield from self._read(number, "a glitch", self._speech_of(leisurely), words, listed)
        for kind, staged in self._no_sentences(clip, bounds):
            yield from self._read(number, kind, self._speech_of(staged), (), listed)
        for a, b in self._parts(len(words)):
            part = self._speech_of(staging.part_of(clip, bounds[a], bounds[b]))
            own = self._list([words[a:b], *self._pieces()])
            yield from self._read(
                number, "unfinished" if a == 0 else "begun late", part, words[a:b], [*listed, own]
            )
            yield from self._read(number, "more than the text", self._speech_of(clip), words, [own])

    def of_talk(self, clip: LipClip, number: int) -> Iterator[Example]:
        """Of real speech that is no command."""
        for speech in spans_of(clip, framing=self._framing):
            yield from self._read(
                number, REAL_TALK, speech, (), [*self._usual, self._list(self._others(()) + self._pieces())]
            )

    def _no_sentences(self, clip: LipClip, bounds: list[int]) -> Iterator[tuple[str, LipClip]]:
        rng, (first, end) = self._rng, (bounds[0], bounds[-1])
        yield "backwards", staging.in_order(clip, np.arange(len(clip))[::-1])
        yield "slow motion", staging.slowed(clip, rng.uniform(2.2, 3))
        yield "babble", staging.babble(clip, first, end, rng)
        yield "chewing", staging.chewing(clip, first, end, rng)
        lost = int(rng.integers(LONGEST_BRIDGE_FRAMES - 2, LONGEST_BRIDGE_FRAMES + 1))
        yield "a word lost", staging.with_gap(clip, int(rng.choice(bounds[:-1])), lost)
        if len(bounds) > 3:
            start = clip.between(0, bounds[int(rng.integers(1, len(bounds) // 2 + 1))])
            yield "a false start", staging.joined(start, clip.between(first, len(clip)))

    def _parts(self, words: int) -> list[tuple[int, int]]:
        if words < 2:
            return []
        early, late = self._rng.integers(1, words, 2).tolist()
        return [(0, words - 1), (0, early), (late, words)]

    def _read(
        self, number: int, kind: str, speech: Speech | None, said: Words, languages: Sequence[_Language]
    ) -> Iterator[Example]:
        if speech is None:
            return
        encoding = self._reader.encode(speech.crops)
        for language in (one for one in languages if one.graph.decoder is not None):
            hypothesis = self._reader.judge(speech, encoding, language.graph).verdict.hypothesis
            heard = [word.word for word in hypothesis.words]
            right = language.grammar is None or (
                language.grammar.accepts(said)
                and Levenshtein.normalized_distance(heard, said) <= _MOSTLY_WRONG
            )
            if heard:
                yield Example(hypothesis, said if right else None, kind, number)

    def _word_bounds(self, clip: LipClip, words: Words) -> list[int] | None:
        """The frame at which each word starts, and at which the last one ends."""
        speech, graph = self._speech_of(clip), self._list([words]).graph
        if speech is None or graph.decoder is None:
            return None
        quick = replace(graph, decoder=graph.head or graph.decoder)
        timed = list(
            map(
                speech.timed,
                self._reader.judge(speech, self._reader.encode(speech.crops), quick).verdict.hypothesis.words,
            )
        )
        times = [word.start for word in timed] + [word.end for word in timed[-1:]]
        bounds = [min(round((time - clip.start) * FPS), len(clip) - 1) for time in times]
        return bounds if bounds and 0 <= bounds[0] < bounds[-1] else None

    def _others(self, words: Words) -> list[Words]:
        picked = self._rng.permutation(len(self._texts))[: self._rng.integers(1, _LONGEST_LIST)]
        return [self._texts[index] for index in picked if self._texts[index] != words] or [words[::-1] * 2]

    def _pieces(self) -> list[Words]:
        """Short texts, as commands mostly are."""
        ends = {
            words: np.sort(self._rng.choice(len(words) + 1, 2, replace=False)) for words in self._others(())
        }
        return [words[first:end][:3] for words, (first, end) in ends.items()]

    def _one_word_off(self, words: Words) -> Words:
        place = int(self._rng.integers(len(words)))
        rivals = sorted({text[place % len(text)] for text in self._texts} - {words[place]})
        return (
            *words[:place],
            rivals[self._rng.integers(len(rivals))] if rivals else words[place - 1],
            *words[place + 1 :],
        )

    def _list_with(self, words: Words) -> _Language:
        return self._list([words, *self._others(words)])

    def _list(self, texts: Sequence[Words]) -> _Language:
        return self._language(Grammar(phrases=[" ".join(words) for words in texts]))

    def _language(self, grammar: Grammar | None) -> _Language:
        return _Language(DecodingGraph.of(self._lexicon, grammar), grammar)

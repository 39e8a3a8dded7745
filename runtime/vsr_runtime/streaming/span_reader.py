"""Reads one span: one pass of the network, the searches, and the verifier."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vsr_runtime.decoding.hypothesis import Completion, Hypothesis
from vsr_runtime.decoding.transcript import Transcript, Update, respelled
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.formats.calibration import OWN_PHRASES, is_free
from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.encoding import Encode, Encoding
from vsr_runtime.phrases.decoding_graph import DecodingGraph
from vsr_runtime.phrases.samples import sample_of
from vsr_runtime.streaming.speech import Speech, runs_of
from vsr_runtime.text.tokenizer import BLANK

_MARGIN_FRAMES = 4


@dataclass(frozen=True)
class SpanReading:
    finals: list[Update]
    completion: Completion
    moved: tuple[float, float]
    """When the lips first and last moved."""

    @property
    def has_speech(self) -> bool:
        return self.completion is not Completion.NO_SPEECH


@dataclass(frozen=True)
class Verdict:
    speech: Speech
    hypothesis: Hypothesis
    chance: float
    sample: Sample | None


@dataclass(frozen=True)
class SpanReader:
    encode: Encode
    graph: DecodingGraph
    verifier: Verifier
    network: str = ""
    """Names the backbone and the tensors behind `encode`."""

    @property
    def calibrated(self) -> bool:
        return all(
            one.mode in self.verifier.calibrations for one in (self.graph.decoder, self.graph.matcher) if one
        )

    def read(self, speech: Speech) -> SpanReading:
        if self.graph.matcher and self.graph.matcher.mode == OWN_PHRASES:
            speech = speech.framed()
        encoding = self.encode(speech.crops)
        whole = self.judge(speech, encoding)
        if whole.hypothesis.words and not self.verifier.accepts(whole.chance) and self.graph.head:
            sentences = self._sentences(
                speech, encoding, self.graph.head.sentence_ends(encoding), len(speech)
            )
            if any(self.verifier.accepts(one.chance) for one in sentences):
                return self._reading(sentences)
        return self._reading([whole])

    def read_unbroken(self, speech: Speech) -> tuple[SpanReading, int]:
        """Of speech that is still going on: all that has surely ended, and how many of the span's
        frames it took."""
        encoding, head = self.encode(speech.crops), self.graph.head
        if head and (ends := head.sentence_ends(encoding, whole=False)):
            verdicts, cut = self._sentences(speech, encoding, ends[:-1], ends[-1], len(ends)), ends[-1]
        elif head and is_free(head.mode):
            silences = runs_of(encoding.log_probs[len(speech) // 2 :, BLANK] > np.log(0.5)) or [
                (0, len(speech) - 1)
            ]
            cut = (len(speech) + sum(max(silences, key=lambda run: run[1] - run[0]))) // 2
            # A decoder network cannot read part of what it has seen.
            part = speech.between(0, cut)
            verdicts = [
                self.judge(part, self.encode(part.crops) if encoding.text_model else encoding.between(0, cut))
            ]
        else:
            verdicts, cut = [self.judge(speech, encoding)], len(speech)
        return self._reading(verdicts), int(speech.ticks[cut - 1]) + 1

    def so_far(self, speech: Speech) -> Update | None:
        """The words of a sentence that is still being said."""
        if self.graph.head is None or not (start := self.graph.head.so_far(self.encode(speech.crops))).words:
            return None
        words = tuple(map(speech.timed, start.words))
        return Update(
            "partial",
            words[0].start,
            words[-1].end,
            Transcript(start.text, start.share, words, free=is_free(start.mode)),
        )

    def interrupted(self, final: Update) -> Update:
        """What is left of speech that ran into a gap, or out of one."""
        if not self.verifier.rejects or (self.graph.decoder and is_free(self.graph.decoder.mode)):
            return final
        rejected = Transcript(
            calibrated=final.calibrated, reason="interrupted", alternatives=final.alternatives
        )
        return replace(final, transcript=rejected)

    def sample(self, speech: Speech, encoding: Encoding) -> Sample | None:
        return (
            None if encoding.features is None else sample_of(encoding.features, speech.moving, self.network)
        )

    def judge(self, speech: Speech, encoding: Encoding, graph: DecodingGraph | None = None) -> Verdict:
        """The likeliest to have been said, of a recorded phrase and a spelled text."""
        sample, verdicts = self.sample(speech, encoding), []
        for found in (graph or self.graph).hypotheses(encoding, speech.moving, sample):
            seen = (
                replace(found, evidence={**found.evidence, **speech.evidence(found.words)})
                if found.words
                else found
            )
            chance = 0.0 if self.graph.is_the_matchers(seen) else self.verifier.chance(seen)
            verdicts.append(Verdict(speech, seen, chance, sample))
        return max(verdicts, key=lambda verdict: verdict.chance)

    def _sentences(
        self, speech: Speech, encoding: Encoding, cuts: list[int], end: int, fewest: int = 2
    ) -> list[Verdict]:
        if len(cuts) + 1 < fewest:
            return []
        graph = DecodingGraph(self.graph.head, self.graph.head)
        parts = [
            self.judge(speech.between(a, b), encoding.between(a, b), graph)
            for a, b in pairwise([0, *cuts, end])
        ]
        # Cut where nobody paused, any talk holds something like a command. So a part is as sure as the whole
        # at most.
        overall = math.exp(np.mean([math.log(max(part.chance, 1e-6)) for part in parts]))
        return [replace(part, chance=min(part.chance, overall)) for part in parts]

    def _reading(self, verdicts: list[Verdict]) -> SpanReading:
        last = verdicts[-1].hypothesis
        if self.verifier.accepts(verdicts[-1].chance):
            completion = Completion.OPEN if last.may_go_on else Completion.COMPLETE
        elif not last.has_speech and len(verdicts) == 1:
            completion = Completion.NO_SPEECH
        else:
            completion = Completion.UNFINISHED if last.breaks_off else Completion.OPEN
        return SpanReading(
            list(map(self._final, verdicts)),
            completion,
            (verdicts[0].speech.moved[0], verdicts[-1].speech.moved[1]),
        )

    def _final(self, verdict: Verdict) -> Update:
        result, speech = self.verifier.transcript(verdict.hypothesis, verdict.chance), verdict.speech
        if self.graph.hotwords is not None:
            result = respelled(result, self.graph.hotwords)
        words = tuple(map(speech.timed, result.words))
        start, end = (words[0].start, words[-1].end) if words else speech.seconds(0, len(speech))
        return Update("final", start, end, replace(result, words=words, sample=verdict.sample))

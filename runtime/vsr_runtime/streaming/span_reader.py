"""Reads one span: the network, the searches, and the verifier."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from statistics import geometric_mean

from vsr_runtime.decoding.evidence import movement_evidence
from vsr_runtime.decoding.hypothesis import Completion, Hypothesis
from vsr_runtime.decoding.transcript import Transcript, Update, respelled
from vsr_runtime.decoding.verifier import Verdict, Verifier
from vsr_runtime.formats.calibration import OWN_PHRASES, is_free
from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.encoding import Encode, Encoding
from vsr_runtime.phrases.decoding_graph import DecodingGraph
from vsr_runtime.phrases.samples import sample_of
from vsr_runtime.streaming.sampling import padded, sample_of_speech
from vsr_runtime.streaming.speech import Speech

# Below this on the `rival` check, one of the user's own takes speaks against the text.
_UNOPPOSED = 0.9


@dataclass(frozen=True)
class SpanReading:
    finals: list[Update]
    completion: Completion
    has_speech: bool


@dataclass(frozen=True)
class Utterance:
    speech: Speech
    verdict: Verdict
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
        readers = (self.graph.decoder, self.graph.matcher)
        return all(one.mode in self.verifier.calibrations for one in readers if one)

    def read(self, speech: Speech) -> SpanReading:
        speech = self._framed(speech)
        encoding, accepts = self.encode(speech.crops), self.verifier.accepts
        whole = self.judge(speech, encoding)
        if self.graph.head and whole.verdict.hypothesis.words and not accepts(whole.verdict.chance):
            ends = self.graph.head.sentence_ends(encoding)
            sentences = self._sentences(speech, encoding, ends) if len(ends) > 1 else []
            # A word that hardly moves the lips passes for a hesitation. A user's correction still stands.
            if speech.uncut and not sentences and whole.verdict.checks.get("rival", 1) > _UNOPPOSED:
                uncut = self._framed(speech.uncut)
                sentences = [self.judge(uncut, self.encode(uncut.crops))]
            if any(accepts(one.verdict.chance) for one in sentences):
                return self._reading(sentences)
        return self._reading([whole])

    def read_unbroken(self, speech: Speech) -> tuple[SpanReading, int]:
        """Of speech that goes on: all that has surely ended, and how many of the span's frames that took."""
        encoding, head = self.encode(speech.crops), self.graph.head
        ends = head.sentence_ends(encoding, goes_on=True) if head else [len(speech)]
        return self._reading(self._sentences(speech, encoding, ends)), int(speech.ticks[ends[-1] - 1]) + 1

    def so_far(self, speech: Speech) -> Update | None:
        """The words of a sentence that is still being said."""
        if self.graph.head is None or not (start := self.graph.head.so_far(self.encode(speech.crops))).words:
            return None
        words = tuple(map(speech.timed, start.words))
        partial = Transcript(start.text, start.share, words, free=is_free(start.mode))
        return Update("partial", words[0].start, words[-1].end, partial)

    def interrupted(self, final: Update) -> Update:
        """What is left of speech that ran into a gap, or out of one."""
        if not self.verifier.rejects or (final.transcript and final.transcript.free):
            return final
        rejected = Transcript(
            calibrated=final.calibrated, reason="interrupted", alternatives=final.alternatives
        )
        diagnostics = replace(final.diagnostics, probability=0.0, weakest_check="gap")
        return replace(final, transcript=replace(rejected, diagnostics=diagnostics))

    def judge(self, speech: Speech, encoding: Encoding, graph: DecodingGraph | None = None) -> Utterance:
        def with_movement(found: Hypothesis) -> Hypothesis:
            evidence = {**found.evidence, **movement_evidence(found.words, speech.moving, speech.made_up)}
            return replace(found, evidence=evidence, start=found.start and with_movement(found.start))

        features, retime = encoding.features, partial(sample_of_speech, speech, self.encode, self.network)
        sample = None if features is None else sample_of(features, speech.moving, self.network)
        found = (graph or self.graph).hypotheses(encoding, speech.moving, sample, retime)
        return Utterance(speech, self.verifier.verdict(list(map(with_movement, found))), sample)

    def _framed(self, speech: Speech) -> Speech:
        return padded(speech) if self.graph.matcher and self.graph.matcher.mode == OWN_PHRASES else speech

    def _sentences(self, speech: Speech, encoding: Encoding, ends: list[int]) -> list[Utterance]:
        """Judges each sentence that the search found in one span."""
        graph, parts = self.graph, []
        for first, end in pairwise([0, *ends]):
            part = speech.between(first, end)
            if len(ends) == 1 and encoding.text_model:  # a decoder network cannot read part of what it saw
                parts.append(self.judge(part, self.encode(part.crops)))
            else:
                own = encoding if len(part) == len(speech) else encoding.between(first, end)
                parts.append(self.judge(part, own, replace(graph, decoder=graph.head or graph.decoder)))
        # Talk that may be cut anywhere holds something like a command, so no part is surer than the mean.
        overall = geometric_mean([max(part.verdict.chance, math.ulp(1)) for part in parts])
        return [replace(part, verdict=part.verdict.at_most(overall)) for part in parts]

    def _reading(self, utterances: list[Utterance]) -> SpanReading:
        completion = self.verifier.completion(utterances[-1].verdict)
        if completion is Completion.NO_SPEECH and len(utterances) > 1:
            completion = Completion.OPEN
        has_speech = len(utterances) > 1 or self.verifier.hears_speech(utterances[0].verdict)
        return SpanReading(list(map(self._final, utterances)), completion, has_speech)

    def _final(self, utterance: Utterance) -> Update:
        result, speech = self.verifier.transcript(utterance.verdict), utterance.speech
        if self.graph.hotwords is not None:
            result = respelled(result, self.graph.hotwords)
        words, diagnostics = tuple(map(speech.timed, result.words)), result.diagnostics
        start, end = (words[0].start, words[-1].end) if words else speech.seconds(0, len(speech))
        result = replace(result, words=words, diagnostics=replace(diagnostics, picture=speech.picture))
        return Update("final", start, end, replace(result, sample=utterance.sample))

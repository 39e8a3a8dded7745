"""One user's reading of one clip: the network, the search, and the verdict on what they found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.confidence import OWN_PHRASES, applied_to
from vsr_runtime.decoding.pauses import SHORT_PAUSE, around, runs_of, speech_in
from vsr_runtime.decoding.rejection import is_no_speech, mismatches
from vsr_runtime.decoding.transcript import Hypothesis, Reason, Transcript, Update
from vsr_runtime.errors import PromptError
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.limits import FPS
from vsr_runtime.phrases.decoding_graph import DecodingGraph
from vsr_runtime.vision.lip_clip import LipClip
from vsr_runtime.vision.stillness import is_still

_UNBROKEN_SHARE = 0.8


@dataclass(frozen=True)
class ClipReader:
    graphs: Graphs
    inputs: Mapping[str, Floats]
    graph: DecodingGraph
    calibrations: Calibrations
    rejects: bool

    @property
    def calibrated(self) -> bool:
        return self.graph.mode in self.calibrations

    def encode(self, clip: LipClip) -> Encoding:
        encoding = self.graphs.encode(clip.crops, self.inputs)
        if not np.isfinite(encoding.log_probs).all():
            raise PromptError("the prompt's values overflow the network. Enrol again.")
        return encoding

    def hypothesis(self, clip: LipClip) -> Hypothesis:
        return Hypothesis(reason="still") if is_still(clip) else self._decode(clip, self.encode(clip))

    def _decode(self, clip: LipClip, encoding: Encoding) -> Hypothesis:
        if self.graph.has_templates:  # they were made without the silence around each take
            clip = around(clip, speech_in(clip, encoding))
            encoding = self.encode(clip)
        return self.graph.decoder.decode(encoding, clip.start, clip.start + len(clip) / FPS)

    def judge(self, clip: LipClip, hypothesis: Hypothesis) -> Transcript:
        if not hypothesis.words:
            return self.rejected(hypothesis, hypothesis.reason or "no speech")
        if self.rejects and self.graph.is_closed and (reason := self._objection(clip, hypothesis)):
            return self.rejected(hypothesis, reason)
        calibration = self.calibrations.get(OWN_PHRASES if hypothesis.by_template else self.graph.mode)
        return (
            applied_to(calibration, hypothesis)
            if calibration
            else replace(Transcript(**hypothesis.values()), reason=None)
        )

    def rejected(self, result: Transcript, reason: Reason) -> Transcript:
        return Transcript(reason=reason, alternatives=result.alternatives, calibrated=self.calibrated)

    def utterances(self, clip: LipClip, hypothesis: Hypothesis | None = None) -> list[Update]:
        """The clip as one utterance or, where it matches nothing whole, as the several that it holds."""
        if is_still(clip):
            return [final_of(self.rejected(Transcript(), "still"), clip)]
        encoding = cache(lambda: self.encode(clip))
        hypothesis = hypothesis or self._decode(clip, encoding())
        whole = self.judge(clip, hypothesis)
        if whole.words and self.graph.is_closed and not self.rejects:
            parts = replace(self, rejects=True).utterances(clip, hypothesis)
            return parts if _accepted(parts) == len(parts) else [final_of(whole, clip)]
        if whole.reason in ("no match", "no speech") and whole.alternatives:
            speech = speech_in(clip, encoding())
            runs = runs_of(speech, SHORT_PAUSE)
            parts = self._parts(clip, speech, [(a[1] + b[0]) // 2 for a, b in pairwise(runs)])
            # Cut where nobody paused, any talk could hold a short command. So nearly all parts must be one.
            unbroken = self._parts(clip, speech, self.graph.sentence_ends(encoding()))
            matched = _accepted(unbroken)
            if matched > _accepted(parts) and matched >= _UNBROKEN_SHARE * len(unbroken):
                return unbroken
            if _accepted(parts):
                return parts
        return [final_of(whole, clip)]

    def _parts(self, clip: LipClip, speech: np.ndarray, cuts: list[int]) -> list[Update]:
        bounds = pairwise(sorted({0, *cuts, len(clip)})) if cuts else iter(())
        parts = [around(clip.between(a, b), speech[(speech >= a) & (speech < b)] - a) for a, b in bounds]
        return [final_of(self.judge(part, self.hypothesis(part)), part) for part in parts]

    def _objection(self, clip: LipClip, hypothesis: Hypothesis) -> Reason | None:
        if hypothesis.judged:
            return hypothesis.reason
        if mismatches(hypothesis):
            return "no match"
        backwards = replace(clip, crops=np.ascontiguousarray(clip.crops[::-1]), lips=None)
        return "no speech" if is_no_speech(hypothesis, lambda: self.hypothesis(backwards)) else None


def final_of(result: Transcript, clip: LipClip) -> Update:
    words, end = result.words, clip.start + len(clip) / FPS
    start, end = (words[0].start, words[-1].end) if words else (round(clip.start, 3), round(end, 3))
    return Update(**result.values(), kind="final", start=start, end=end)


def _accepted(parts: list[Update]) -> int:
    return sum(bool(part.text) for part in parts)

"""Reads the phrases of a format version 1 prompt, whose takes are log-probabilities and whose texts are
spelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.ctc_prefix import text_log_prob
from vsr_runtime.decoding.evidence import fit_of, word_features
from vsr_runtime.decoding.hypothesis import Hypothesis, timed_words
from vsr_runtime.formats.calibration import VERSION_1_PHRASES
from vsr_runtime.formats.takes import Sample, Templates
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.matcher import Retime, ranked, starts_another
from vsr_runtime.phrases.warping import Warping, unit
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import BLANK, Tokenizer

# These are part of the format: its enrolment set each prompt's limit by them.
_MARGIN_FRAMES, _NEAREST_TAKES, _SHORTLIST = 4, 2, 8
_NATS_PER_DISTANCE, _TEMPERATURE, _WORST_SPELLING = 140.0, 5.0, -200.0


@dataclass(frozen=True)
class TemplateMatcher:
    templates: Templates
    phrases: Sequence[str]
    allowed: Mapping[int, str]
    tokenizer: Tokenizer
    mode = VERSION_1_PHRASES

    def match(
        self, encoding: Encoding, moving: np.ndarray, sample: Sample | None, retime: Retime
    ) -> list[Hypothesis]:
        if not encoding.has_tokens:
            return [Hypothesis(VERSION_1_PHRASES, has_speech=False)]
        distances = self._distances(encoding.log_probs)
        nearest = sorted(distances, key=distances.__getitem__)
        shortlist = (
            nearest[:_SHORTLIST] + [phrase for phrase in nearest if phrase in self.allowed][:_SHORTLIST]
        )
        tokens = {phrase: self.tokenizer.encode(spoken_words(self.phrases[phrase])) for phrase in shortlist}
        losses = {
            phrase: _NATS_PER_DISTANCE * distances[phrase]
            - max(text_log_prob(encoding.log_probs, own), _WORST_SPELLING)
            for phrase, own in tokens.items()
        }
        ranking, alternatives = (
            sorted(losses, key=losses.__getitem__),
            ranked(losses, self.allowed, _TEMPERATURE),
        )

        def hypothesis(phrase: int) -> Hypothesis:
            text, words = self.allowed.get(phrase, ""), spoken_words(self.phrases[phrase])
            fit, distance = fit_of(tokens[phrase], len(words), encoding, self.tokenizer), distances[phrase]
            rival = min([1.0, *(distances[other] for other in nearest[:2] if other != phrase)])
            ratio, shares = distance / self.templates.index.limit, [alternatives[0].share] * len(words)
            return Hypothesis(
                mode=VERSION_1_PHRASES,
                text=text,
                words=timed_words(words, fit.spans, shares),
                share=shares[0],
                alternatives=alternatives,
                evidence={
                    **fit.evidence,
                    "over_limit": ratio - 1,
                    "distance": distance,
                    "margin": distance - rival,
                },
                word_features=word_features(words[:1], shares[:1], np.array([ratio]), [1.0], 1.0),
                may_go_on=starts_another(text, self.allowed),
                allowed=phrase in self.allowed,
            )

        return list(map(hypothesis, {next(one for one in ranking if one in self.allowed), ranking[0]}))

    def _distances(self, log_probs: Floats) -> dict[int, float]:
        index, projection = self.templates.index, self.templates.projection
        spoken = np.flatnonzero(log_probs[:, BLANK] < np.log(0.5))
        if len(spoken):
            log_probs = log_probs[max(spoken[0] - _MARGIN_FRAMES, 0) : spoken[-1] + 1 + _MARGIN_FRAMES]
        logits = log_probs[:, index.tokens] - log_probs[:, index.tokens].mean(axis=1, keepdims=True)
        query = unit(np.einsum("tv,vd->td", logits, projection[1:]) + projection[0])
        lengths, owners = np.array(index.lengths), np.array(index.phrases)
        totals = Warping(query, self._padded, detour=0, skip=np.inf).totals
        to_takes = totals[-1, lengths, np.arange(len(lengths))] / (lengths + len(query))
        return {
            one: float(np.sort(to_takes[owners == one])[:_NEAREST_TAKES].mean()) for one in set(index.phrases)
        }

    @cached_property
    def _padded(self) -> Floats:
        lengths, frames = np.array(self.templates.index.lengths), self.templates.frames
        padded = np.zeros((len(lengths), lengths.max(), frames.shape[1]), np.float32)
        padded[np.arange(lengths.max()) < lengths[:, None]] = frames
        return padded

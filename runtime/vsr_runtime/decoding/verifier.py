"""The one judge of every hypothesis: was this allowed text said, and nothing more or less?"""

from dataclasses import dataclass, replace
from itertools import cycle
from numbers import Real

import numpy as np

from vsr_runtime.decoding.default_weights import default_acceptance
from vsr_runtime.decoding.evidence import logit
from vsr_runtime.decoding.hypothesis import Evidence, Hypothesis
from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import EngineError
from vsr_runtime.formats.calibration import BIAS, Calibration, Calibrations, is_free

SENSITIVITY = 0.5
_THRESHOLDS = (0.01, 0.99)


@dataclass(frozen=True)
class Verifier:
    calibrations: Calibrations
    sensitivity: float = SENSITIVITY
    rejects: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.sensitivity, Real) and 0 <= self.sensitivity <= 1):
            raise EngineError(f"sensitivity must be a number from 0 to 1, not {self.sensitivity!r}.")

    def chance(self, hypothesis: Hypothesis) -> float:
        """That the speech is a text that may be said, and this one as nearly as lips can show."""
        if not hypothesis.words or is_free(hypothesis.mode):
            return float(bool(hypothesis.words))
        calibration = self.calibrations.get(hypothesis.mode)
        weights = (calibration and calibration.acceptance) or default_acceptance(hypothesis.mode)
        return float(
            logistic(np.array([log_odds(own, hypothesis.evidence) for own in weights.values()])).prod()
        )

    def accepts(self, chance: float) -> bool:
        return bool(chance >= np.clip(1 - self.sensitivity, *_THRESHOLDS))

    def transcript(self, hypothesis: Hypothesis, chance: float) -> Transcript:
        calibration = self.calibrations.get(hypothesis.mode)
        result = Transcript(
            calibrated=calibration is not None,
            alternatives=hypothesis.alternatives,
            free=is_free(hypothesis.mode),
        )
        if not hypothesis.words or (self.rejects and not self.accepts(chance)):
            if not hypothesis.has_speech:
                return replace(result, reason="no speech")
            return replace(result, reason="unfinished" if hypothesis.breaks_off else "no match")
        if hypothesis.word_features is None:
            whole, each = 1.0, [1.0]
        elif calibration is None:
            whole, each = hypothesis.share, [word.confidence for word in hypothesis.words]
        else:
            each = word_chances(calibration, hypothesis).tolist()
            # A text is right no more often than its weakest word.
            whole = min(
                float(logistic(sentence_features(calibration, hypothesis) @ calibration.sentence)), *each
            )
        words = (replace(word, confidence=chance * own) for word, own in zip(hypothesis.words, cycle(each)))
        return replace(result, text=hypothesis.text, confidence=chance * whole, words=tuple(words))


def log_odds(weights: Evidence, evidence: Evidence) -> float:
    return weights.get(BIAS, 0.0) + sum(weights.get(name, 0.0) * value for name, value in evidence.items())


def word_chances(calibration: Calibration, hypothesis: Hypothesis) -> np.ndarray:
    """That each word is right, if the speech is a text that may be said."""
    assert hypothesis.word_features is not None
    return logistic((hypothesis.word_features * calibration.word).sum(axis=1))


def sentence_features(calibration: Calibration, hypothesis: Hypothesis) -> np.ndarray:
    return np.array([1.0, logit(word_chances(calibration, hypothesis).prod())])


def logistic(odds: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))

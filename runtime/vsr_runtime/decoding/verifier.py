"""The one judge of every hypothesis: was this allowed text said, and nothing more or less?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
from numbers import Real
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from vsr_runtime.decoding.evidence import logit
from vsr_runtime.decoding.hypothesis import Completion, Evidence, Hypothesis
from vsr_runtime.decoding.transcript import Diagnostics, Transcript
from vsr_runtime.errors import EngineError
from vsr_runtime.formats.calibration import (
    BIAS,
    Acceptance,
    Calibration,
    Calibrations,
    Check,
    is_free,
    mode_of,
)

SENSITIVITY = 0.5
DEFAULT_WEIGHTS = Path(__file__).with_name("default_weights.json")
# A text is worth asking about at this much lower odds than it takes to act on it.
_SUGGESTION_ODDS = 20
_UNVERIFIED = 0.25


@dataclass(frozen=True)
class Verdict:
    hypothesis: Hypothesis
    checks: dict[Check, float]
    """The probability that each check is passed."""

    @property
    def chance(self) -> float:
        """That the speech is a text that may be said, and this one as nearly as lips can show."""
        return math.prod(self.checks.values()) if self.hypothesis.words else 0.0

    def at_most(self, chance: float) -> "Verdict":
        if self.chance <= chance * (1 + 1e-9):
            return self
        return replace(
            self, checks=self.checks | {"foreign": self.checks.get("foreign", 1) * chance / self.chance}
        )


@dataclass(frozen=True)
class Verifier:
    """It gives one of three answers: a text, a suggestion to confirm, or nothing."""

    calibrations: Calibrations
    sensitivity: float = SENSITIVITY
    rejects: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.sensitivity, Real) and 0 <= self.sensitivity <= 1):
            raise EngineError(f"sensitivity must be a number from 0 to 1, not {self.sensitivity!r}.")

    @property
    def threshold(self) -> float:
        return min(max(1 - float(self.sensitivity), 0.01), 0.99)

    def accepts(self, chance: float) -> bool:
        return chance >= self.threshold

    def suggests(self, chance: float) -> bool:
        return _comes_near(chance, self.threshold)

    def verdict(self, hypotheses: Sequence[Hypothesis]) -> Verdict:
        """The likeliest that may be said. Each counts against those after it that have another text."""
        alone, judged = list(map(self._alone, hypotheses)), []
        for place, own in enumerate(alone):
            rivals = (one for one in alone[:place] if one.hypothesis.text != own.hypothesis.text)
            # Bayes' rule for hypotheses that exclude each other. Unverified text yields to any rival in full.
            against = 1 - own.chance if own.checks else 1
            passed = 1 / (1 + against * sum(_odds(one.chance) for one in rivals))
            checks = dict(own.checks)
            if passed < 1:
                checks["rival"] = checks.get("rival", 1.0) * passed
            judged += [Verdict(own.hypothesis, checks)] * own.hypothesis.allowed
        # What cannot be verified may be the best thing to ask about, but displaces no accepted text.
        sure = [one for one in judged if one.hypothesis.is_verifiable and self.accepts(one.chance)]
        best = max(sure or judged, key=lambda one: (one.chance, one.hypothesis.has_speech))
        return best if best.hypothesis.is_verifiable else best.at_most(_UNVERIFIED)

    def hears_speech(self, verdict: Verdict) -> bool:
        return verdict.hypothesis.has_speech or self.suggests(verdict.chance)

    def completion(self, verdict: Verdict) -> Completion:
        hypothesis, accepted = verdict.hypothesis, self.accepts(verdict.chance)
        start, begun = hypothesis.start, self._chance_of_start(hypothesis)
        if not (self.hears_speech(verdict) or self.suggests(begun)):
            # A matcher has a nearest phrase for any twitch, and cannot tell it from a first syllable.
            return Completion.OPEN if hypothesis.words else Completion.NO_SPEECH
        is_longer = start is not None and not (accepted and start.text == hypothesis.text)
        if start and is_longer and _comes_near(begun, verdict.chance):
            return Completion.UNFINISHED
        return Completion.COMPLETE if accepted and not hypothesis.may_go_on else Completion.OPEN

    def transcript(self, verdict: Verdict) -> Transcript:
        hypothesis, chance, checks = verdict.hypothesis, verdict.chance, verdict.checks
        calibration = self.calibrations.get(hypothesis.mode)
        # Speech with no nearest text was too short to hold any.
        too_short: Check | None = "truncated" if hypothesis.has_speech and not hypothesis.words else None
        result = Transcript(
            calibrated=calibration is not None,
            alternatives=hypothesis.alternatives,
            free=is_free(hypothesis.mode),
            diagnostics=Diagnostics(chance, min(checks, key=checks.__getitem__, default=too_short)),
        )
        if not hypothesis.words or (self.rejects and not self.accepts(chance)):
            start = self._chance_of_start(hypothesis)
            is_begun = bool(hypothesis.start) and self.accepts(start)
            if self.suggests(chance) and (not is_begun or _comes_near(chance, start)):
                return replace(result, reason="no match", suggestion=hypothesis.text)
            if is_begun:
                return replace(result, reason="unfinished")
            return replace(result, reason="no match" if hypothesis.has_speech else "no speech")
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

    def _chance_of_start(self, hypothesis: Hypothesis) -> float:
        return self._alone(hypothesis.start).chance if hypothesis.start else 0.0

    def _alone(self, hypothesis: Hypothesis) -> Verdict:
        if not hypothesis.words or is_free(hypothesis.mode):
            return Verdict(hypothesis, {})
        calibration = self.calibrations.get(hypothesis.mode)
        weights = (calibration and calibration.acceptance) or default_acceptance(hypothesis.mode)
        checks = {name: float(logistic(log_odds(own, hypothesis.evidence))) for name, own in weights.items()}
        return Verdict(hypothesis, checks)


@cache
def default_acceptance(mode: str) -> Acceptance:
    """For an engine that was never calibrated. `tools/fit_verifier.py` makes them."""
    defaults = TypeAdapter(dict[str, Acceptance]).validate_json(DEFAULT_WEIGHTS.read_bytes())
    return defaults.get(mode) or defaults[mode_of("ctc", closed=True)]


def log_odds(weights: Evidence, evidence: Evidence) -> float:
    return weights.get(BIAS, 0.0) + sum(weights.get(name, 0.0) * value for name, value in evidence.items())


def word_chances(calibration: Calibration, hypothesis: Hypothesis) -> np.ndarray:
    """That each word is right, if the speech is a text that may be said."""
    assert hypothesis.word_features is not None
    return logistic((hypothesis.word_features * calibration.word).sum(axis=1))


def sentence_features(calibration: Calibration, hypothesis: Hypothesis) -> np.ndarray:
    return np.array([1.0, logit(word_chances(calibration, hypothesis).prod())])


def logistic(odds: np.ndarray | float) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))


def _comes_near(chance: float, other: float) -> bool:
    return _odds(chance) * _SUGGESTION_ODDS >= _odds(other)


def _odds(chance: float) -> float:
    return chance / (1 - chance + 1e-9)

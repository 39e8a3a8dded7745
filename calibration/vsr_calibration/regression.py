"""Fits the verifier's logistic regressions to examples of right and wrong readings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vsr_runtime.decoding.hypothesis import Hypothesis
from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.decoding.verifier import default_acceptance, logistic, sentence_features
from vsr_runtime.evaluation.reliability import all_right, words_right
from vsr_runtime.formats.calibration import (
    BIAS,
    OWN_PHRASES,
    VERSION_1_PHRASES,
    Calibration,
    Check,
    Feature,
    is_free,
)

REAL_TALK, NEAR_MISS, RIVAL = "other speech", "a near miss", "a rival"
# The strength of the Gaussian prior around the earlier weights, in clips. A user brings only a few.
_WORDS_PRIOR, _USERS_PRIOR, _ENGINES_PRIOR, _NO_PRIOR = 2.0, 3.0, 0.03, 0.003


@dataclass(frozen=True)
class Fault:
    """What one check is fitted on."""

    kinds: Mapping[str, float]
    """Of the examples that show the fault, each with its share."""
    features: tuple[Feature, ...]
    """Those that can bear on it. Any other would only tell the few people who were filmed apart."""
    cost: float = 0.3
    """How much it weighs against all right readings."""


_FIT: tuple[Feature, ...] = (
    "worst_word_gap",
    "mean_gap",
    "worst_word_loss",
    "mean_loss",
    "entropy",
    "brevity",
    "word_gap",
)
_GAP = Fault({"a word lost": 1}, ("made_up_frames",))
_TEXT_FAULTS: dict[Check, Fault] = {
    "foreign": Fault(
        {REAL_TALK: 6, "babble": 1, "backwards": 1, "chewing": 1},
        (*_FIT, "babble", "worst_babble", "most_silent_word", "movement_outside_words", "slowness"),
        cost=5.0,
    ),
    "substituted": Fault({"not on the list": 1}, _FIT),
    "truncated": Fault({"unfinished": 1, "begun late": 1}, (*_FIT, "most_silent_word", "stillest_word")),
    "inserted": Fault(
        {"a false start": 1, "more than the text": 1},
        (
            "mean_gap",
            "gap_outside_words",
            "extra_words",
            "extra_tokens",
            "speech_outside_words",
            "movement_outside_words",
        ),
    ),
    "slow": Fault({"slow motion": 1}, ("slowness", "mean_loss"), cost=0.2),
    "gap": _GAP,
}
_FAULTS: dict[str, dict[Check, Fault]] = {
    OWN_PHRASES: {
        "foreign": Fault(
            {REAL_TALK: 6, NEAR_MISS: 3, "chewing": 1},
            ("over_book_spread", "over_phrase_spread", "cohort_shift", "few_takes"),
            cost=3.6,
        ),
        "truncated": Fault({"half": 1}, ("part_margin", "shorter"), cost=0.8),
        "inserted": Fault(
            {"inside other talk": 1},
            ("over_book_spread", "stretch_over_spread", "worst_stretch", "longer"),
            cost=0.02,
        ),
        "rival": Fault({RIVAL: 1}, ("rival_share",), cost=0.1),
        "gap": _GAP,
    },
    VERSION_1_PHRASES: {"foreign": Fault({REAL_TALK: 1}, ("over_limit", "distance", "margin"), cost=6.0)},
}
# Every other feature can only count against a text, so its weight is kept from being positive.
_EITHER_WAY = {BIAS, "entropy", "brevity", "slowness", "cohort_shift"}


@dataclass(frozen=True)
class Example:
    hypothesis: Hypothesis
    said: Sequence[str] | None
    """The words, if the hypothesis should be accepted."""
    kind: str
    """What was staged."""
    clip: int
    """Examples that come from one clip count as one."""


def fit_calibration(
    examples: Sequence[Example],
    engines: Calibration | None = None,
    caution: float = 1.0,
    from_nothing: bool = False,
) -> Calibration:
    """Of one way of reading. It stays near `engines`, or else near the default weights unless `from_nothing`.

    `caution` scales the cost of taking foreign speech for a text.
    """
    fitted = replace(engines or Calibration(), clips=len({one.clip for one in examples if one.said}))
    mode, spoken = examples[0].hypothesis.mode, [(one.hypothesis, one.said) for one in examples if one.said]
    if not is_free(mode) and 0 < len(spoken) < len(examples):
        acceptance = {} if from_nothing else dict(fitted.acceptance or default_acceptance(mode))
        pull = _USERS_PRIOR if engines else _NO_PRIOR if from_nothing else _ENGINES_PRIOR
        for name, fault in _FAULTS.get(mode, _TEXT_FAULTS).items():
            own = [one for one in examples if one.said or one.kind in fault.kinds]
            if len(own) > len(spoken):
                weights = fitted.clips * _weights(own, fault, caution if name == "foreign" else 1.0)
                acceptance[name] = _fit_fault(fault, own, weights, acceptance.get(name, {}), pull)
        fitted = replace(fitted, acceptance=acceptance)
    if not (spoken := [(one, said) for one, said in spoken if one.word_features is not None]):
        return fitted
    weight, read = fitted.clips / len(spoken), [(Transcript(words=one.words), said) for one, said in spoken]
    features = np.concatenate([one.word_features for one, _ in spoken if one.word_features is not None])
    right = np.array([one for pair in read for one in words_right(*pair)])
    fitted = replace(fitted, word=_regress(features, right, weight, fitted.word, _WORDS_PRIOR))
    features = np.array([sentence_features(fitted, one) for one, _ in spoken])
    bias, odds = _regress(
        features, np.array([all_right(*pair) for pair in read]), weight, fitted.sentence, _WORDS_PRIOR
    )
    return replace(fitted, sentence=(bias, odds))


def _fit_fault(
    fault: Fault, examples: Sequence[Example], weights: np.ndarray, prior: dict[Feature, float], pull: float
) -> dict[Feature, float]:
    right = np.array([one.said is not None for one in examples])
    names: list[Feature] = [
        BIAS,
        *(name for name in fault.features if any(name in one.hypothesis.evidence for one in examples)),
    ]
    while True:
        features = np.array(
            [[one.hypothesis.evidence.get(name, name == BIAS) for name in names] for one in examples], float
        )
        found = _regress(features, right, weights, [prior.get(name, 0.0) for name in names], pull)
        fitted = dict(zip(names, found, strict=True))
        wrong_way = {
            name: weight for name, weight in fitted.items() if weight > 0 and name not in _EITHER_WAY
        }
        if not wrong_way:
            return fitted
        names.remove(max(wrong_way, key=wrong_way.__getitem__))


def _weights(examples: Sequence[Example], fault: Fault, caution: float) -> np.ndarray:
    """Right readings weigh one in all. Each kind of wrong one has its share, however many were staged."""
    kinds = [one.kind if one.said is None else "" for one in examples]
    counts = Counter(kinds)
    cost = caution * fault.cost / sum(fault.kinds[kind] for kind in counts.keys() - {""})
    return np.array([(cost * fault.kinds[kind] if kind else 1) / counts[kind] for kind in kinds])


def _regress(
    features: np.ndarray, right: np.ndarray, weights: np.ndarray | float, prior: Sequence[float], pull: float
) -> tuple[float, ...]:
    """Logistic regression with a ridge around `prior`, by Newton's method with step halving."""

    def loss(fitted: np.ndarray) -> float:
        odds = np.where(right, -1, 1) * (features @ fitted)
        return float((weights * np.logaddexp(0, odds)).sum() + pull * np.square(fitted - prior).sum() / 2)

    fitted, step = np.array(prior, float), np.ones(len(prior))
    while np.abs(step).max() > 1e-5:
        chances = logistic(features @ fitted)
        slope = features.T @ (weights * (chances - right)) + pull * (fitted - prior)
        curvature = (features.T * (weights * chances * (1 - chances))) @ features
        step = np.linalg.solve(curvature + pull * np.eye(len(prior)), slope)
        while loss(fitted - step) >= loss(fitted) and np.abs(step).max() > 1e-5:
            step /= 2
        fitted -= step
    return tuple(round(float(weight), 4) for weight in fitted)

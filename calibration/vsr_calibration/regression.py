"""Fits the verifier's logistic regressions to examples of right and wrong readings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vsr_runtime.decoding.default_weights import default_acceptance
from vsr_runtime.decoding.hypothesis import Hypothesis
from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.decoding.verifier import logistic, sentence_features
from vsr_runtime.evaluation.reliability import all_right, words_right
from vsr_runtime.formats.calibration import BIAS, OWN_PHRASES, Calibration, is_free

REAL_TALK = "other speech"
# How many clips' worth the earlier weights count. A user brings only a few.
_WORDS_PRIOR, _ACCEPTANCE_PRIOR, _USERS_PRIOR = 2.0, 0.03, 3.0
_FIT = ("worst word's gap", "mean gap", "worst word's loss", "mean loss", "entropy", "brevity", "word's gap")
_NEARNESS = ("distance over the spacing", "few takes")


@dataclass(frozen=True)
class Fault:
    """A way in which a reading can be false."""

    kinds: tuple[str, ...]
    """Of the examples that show it."""
    evidence: tuple[str, ...]
    """What can bear on it. Anything else would only tell the few people who were filmed apart."""
    cost: float = 0.3
    """How much it weighs against all right readings."""


_FAULTS = {
    "foreign": Fault(
        (REAL_TALK, "babble", "backwards", "chewing"),
        (*_FIT, "babble", "worst stretch of babble", "most silent word", "movement outside the words"),
        cost=1.5,
    ),
    "another text": Fault(("not on the list",), _FIT),
    "too little": Fault(("unfinished", "begun late"), (*_FIT, "most silent word", "stillest word")),
    "too much": Fault(
        ("a false start", "more than the text"),
        (
            "mean gap",
            "gap outside the words",
            "extra words",
            "extra tokens",
            "speech outside the words",
            "movement outside the words",
        ),
    ),
    "too slow": Fault(("slow motion",), ("slowness", "mean loss"), cost=0.2),
    "a gap": Fault(("a word lost",), ("made-up frames",)),
}
_FAULTS_OF_PHRASES = {
    "foreign": Fault(
        (REAL_TALK, "chewing"),
        (
            *_NEARNESS,
            "distance over a rival's",
            "distance over the phrase's spread",
            "worst stretch",
            "lack of contrast",
        ),
        cost=2.0,
    ),
    "too little": Fault(
        ("half",), (*_NEARNESS, "distance over a first part's", "distance over a last part's"), cost=0.15
    ),
    "too much": Fault(("inside other talk",), (*_NEARNESS, "worst stretch", "change of pace"), cost=0.15),
    "a gap": _FAULTS["a gap"],
}
_TALK_OVER_STAGED = 6
_NEWTON_STEPS = 100
# These only set the scene. Each other piece of evidence can only count against a text.
_EITHER_WAY = {BIAS, "entropy", "brevity"}


@dataclass(frozen=True)
class Example:
    hypothesis: Hypothesis
    said: Sequence[str] | None
    """The words, if the hypothesis should be accepted."""
    kind: str
    """What was staged."""
    clip: int
    """Examples that come from one clip count as one."""


def fit_calibration(examples: Sequence[Example], engines: Calibration | None = None) -> Calibration:
    """Of one way of reading. A user's fit stays near `engines`."""
    fitted = replace(engines or Calibration(), clips=len({one.clip for one in examples if one.said}))
    mode, spoken = examples[0].hypothesis.mode, [(one.hypothesis, one.said) for one in examples if one.said]
    if not is_free(mode) and 0 < len(spoken) < len(examples):
        acceptance, pull = (
            dict(fitted.acceptance or default_acceptance(mode)),
            _USERS_PRIOR if engines else _ACCEPTANCE_PRIOR,
        )
        for name, fault in (_FAULTS_OF_PHRASES if mode == OWN_PHRASES else _FAULTS).items():
            own = [one for one in examples if one.said or one.kind in fault.kinds]
            if len(own) > len(spoken):
                weights = fitted.clips * _weights(own, fault.cost)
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
    fault: Fault, examples: Sequence[Example], weights: np.ndarray, prior: dict[str, float], pull: float
) -> dict[str, float]:
    right = np.array([one.said is not None for one in examples])
    names = [
        BIAS,
        *(name for name in fault.evidence if any(name in one.hypothesis.evidence for one in examples)),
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


def _weights(examples: Sequence[Example], cost: float) -> np.ndarray:
    """Right readings weigh one in all. Each kind of wrong one has its share, however many were staged."""
    kinds = [one.kind if one.said is None else None for one in examples]
    counts = Counter(kinds)
    shares = {kind: _TALK_OVER_STAGED if kind == REAL_TALK else 1 for kind in counts.keys() - {None}}
    return np.array(
        [(cost * shares[kind] / sum(shares.values()) if kind else 1) / counts[kind] for kind in kinds]
    )


def _regress(
    features: np.ndarray, right: np.ndarray, weights: np.ndarray | float, prior: Sequence[float], pull: float
) -> tuple[float, ...]:
    """Logistic regression, held towards `prior`."""
    fitted = np.array(prior, float)
    for _ in range(_NEWTON_STEPS):
        chances = logistic(features @ fitted)
        slope = features.T @ (weights * (chances - right)) + pull * (fitted - prior)
        # The floor keeps a step from overshooting where every chance is near zero or one.
        curvature = (features.T * (weights * np.maximum(chances * (1 - chances), 0.05))) @ features
        fitted -= np.linalg.solve(curvature + pull * np.eye(len(prior)), slope)
    return tuple(round(float(weight), 4) for weight in fitted)

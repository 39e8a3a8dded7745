"""Fits confidences to how often a reader is right."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.decoding.confidence import logistic, sentence_features, word_features
from vsr_runtime.decoding.transcript import Hypothesis
from vsr_runtime.evaluation.reliability import all_right, words_right
from vsr_runtime.formats.calibration import Calibration

Example = tuple[Hypothesis, Sequence[str]]
VIEWS = 4
# How many clips' worth the earlier weights count. A user brings only a few.
_PRIOR_STRENGTH = 2.0
_NEWTON_STEPS = 50


def fit_confidence(examples: Sequence[Example], prior: Calibration | None, views: int = VIEWS) -> Calibration:
    """Each clip gives `views` examples, which together count as one."""
    prior, read = (
        prior or Calibration(),
        [(hypothesis, truth) for hypothesis, truth in examples if hypothesis.words],
    )
    if not read:
        return prior
    features = np.concatenate([word_features(hypothesis) for hypothesis, _ in read])
    right = [one for example in read for one in words_right(*example)]
    words = replace(
        prior, word=tuple(_regress(features, right, prior.word, views)), clips=len(examples) // views
    )
    features = np.array([sentence_features(words, hypothesis) for hypothesis, _ in read])
    bias, odds = _regress(features, [all_right(*example) for example in read], prior.sentence, views)
    return replace(words, sentence=(bias, odds))


def views_of(crops: Pixels, seed: int) -> Iterator[Pixels]:
    """The clip, then as another day might show it: the head held otherwise, in another light."""
    yield crops
    rng, (height, width) = np.random.default_rng(seed), crops.shape[1:3]
    for view in range(1, VIEWS):
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 3), rng.uniform(0.93, 1.07))
        turn[:, 2] = turn[:, 2] + rng.normal(0, width / 64, 2)
        tones = (255 * np.linspace(0, 1, 256) ** rng.uniform(0.75, 1.3)).astype(np.uint8)
        moved = [
            cv2.warpAffine(crop, turn, (width, height), borderMode=cv2.BORDER_REPLICATE) for crop in crops
        ]
        yield np.ascontiguousarray(tones[np.stack(moved)][:, :, :: -1 if view % 2 else 1])


def _regress(features: np.ndarray, right: Sequence[bool], prior: Sequence[float], views: int) -> list[float]:
    """Logistic regression, held towards `prior`."""
    weights, pull = np.array(prior, float), _PRIOR_STRENGTH * views
    for _ in range(_NEWTON_STEPS):
        chances = logistic(features @ weights)
        slope = features.T @ (chances - right) + pull * (weights - prior)
        # The floor keeps a step from overshooting where every chance is near zero or one.
        curvature = (features.T * np.maximum(chances * (1 - chances), 0.05)) @ features + pull * np.eye(
            len(prior)
        )
        weights -= np.linalg.solve(curvature, slope)
    return [round(float(weight), 4) for weight in weights]

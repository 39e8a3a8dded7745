"""A decoder's own scores to the probability that each word, and the whole text, is right."""

from dataclasses import replace

import numpy as np

from vsr_runtime.decoding.transcript import Hypothesis, Transcript
from vsr_runtime.formats.calibration import Calibration

OWN_PHRASES = "own phrases"
_SUREST = 0.999
_LOSS_BOUNDS, _ENTROPY_BOUNDS = (0.01, 8.0), (0.01, 3.0)


def of_words(calibration: Calibration, hypothesis: Hypothesis) -> np.ndarray:
    return logistic((word_features(hypothesis) * calibration.word).sum(axis=1))


def sentence_features(calibration: Calibration, hypothesis: Hypothesis) -> np.ndarray:
    # A template's words stand or fall together.
    chances = of_words(calibration, hypothesis)
    return np.array([1.0, _logit(chances.min() if hypothesis.by_template else chances.prod())])


def applied_to(calibration: Calibration, hypothesis: Hypothesis) -> Transcript:
    chances = of_words(calibration, hypothesis).tolist()
    # A text is right no more often than its weakest word.
    whole = min(float(logistic(sentence_features(calibration, hypothesis) @ calibration.sentence)), *chances)
    words = tuple(replace(word, confidence=own) for word, own in zip(hypothesis.words, chances, strict=True))
    return Transcript(hypothesis.text, whole, words, calibrated=True, alternatives=hypothesis.alternatives)


def word_features(hypothesis: Hypothesis) -> np.ndarray:
    """(words, 5): one, the word's odds against its rivals, its CTC loss, its entropy and the clip's."""
    odds = [_logit(word.confidence) for word in hypothesis.words]
    entropies = np.log(
        np.clip(
            [hypothesis.entropies, [hypothesis.clip_entropy / hypothesis.letters] * len(odds)],
            *_ENTROPY_BOUNDS,
        )
    )
    return np.column_stack(
        [np.ones(len(odds)), odds, np.log(np.clip(np.negative(hypothesis.fits), *_LOSS_BOUNDS)), *entropies]
    )


def logistic(odds: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))


def _logit(chance: float) -> float:
    chance = min(max(chance, 1 - _SUREST), _SUREST)
    return float(np.log(chance / (1 - chance)))

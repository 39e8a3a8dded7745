"""A decoder's own scores to the probability that each word, and the whole text, is right."""

from dataclasses import replace

import numpy as np

from vsr_runtime.decoding.transcript import Guess, Transcript
from vsr_runtime.formats.calibration import Calibration

OWN_PHRASES = "own phrases"
_SUREST = 0.999
_MISFIT_BOUNDS, _BLUR_BOUNDS = (0.01, 8.0), (0.01, 3.0)


def of_words(calibration: Calibration, guess: Guess) -> np.ndarray:
    return logistic((word_clues(guess) * calibration.word).sum(axis=1))


def sentence_clues(calibration: Calibration, guess: Guess) -> np.ndarray:
    # A template's words stand or fall together.
    chances = of_words(calibration, guess)
    return np.array([1.0, _logit(chances.min() if guess.by_template else chances.prod())])


def applied_to(calibration: Calibration, guess: Guess) -> Transcript:
    chances = of_words(calibration, guess).tolist()
    # A text is right no more often than its weakest word.
    whole = min(float(logistic(sentence_clues(calibration, guess) @ calibration.sentence)), *chances)
    words = tuple(replace(word, confidence=own) for word, own in zip(guess.words, chances, strict=True))
    return Transcript(guess.text, whole, words, calibrated=True, alternatives=guess.alternatives)


def word_clues(guess: Guess) -> np.ndarray:
    """(words, 5): one, the word's odds against its rivals, its misfit, its own blur and the whole clip's."""
    odds = [_logit(word.confidence) for word in guess.words]
    blurs = np.log(np.clip([guess.blurs, [guess.blur / guess.letters] * len(odds)], *_BLUR_BOUNDS))
    return np.column_stack(
        [np.ones(len(odds)), odds, np.log(np.clip(np.negative(guess.fits), *_MISFIT_BOUNDS)), *blurs]
    )


def logistic(odds: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))


def _logit(chance: float) -> float:
    chance = min(max(chance, 1 - _SUREST), _SUREST)
    return float(np.log(chance / (1 - chance)))

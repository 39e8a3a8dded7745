"""Calibration and discrimination of confidences: ECE and AUROC."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.text.normalisation import spoken_words

_BINS = 10


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class Reliability:
    """How well the confidences of accepted words, or sentences, predict which are right."""

    count: int
    right: int
    ece: float
    """Expected calibration error: the mean gap between confidence and accuracy, over ten bins."""
    auroc: float | None
    """The chance that a right one has more confidence than a wrong one. None unless there are both."""
    bins: tuple[Bin, ...]

    def __str__(self) -> str:
        auroc = "undefined" if self.auroc is None else f"{self.auroc:.2f}"
        return f"ECE {self.ece:.3f}, AUROC {auroc} ({self.count} accepted, {self.count - self.right} wrong)"


def words_right(result: Transcript, truth: Sequence[str]) -> list[bool]:
    """One word of a result, such as a hotword, may be several spoken ones. All of them must match."""
    spoken = [(index, part) for index, word in enumerate(result.words) for part in spoken_words(word.word)]
    edits = Levenshtein.editops([part for _, part in spoken], list(truth))
    wrong = {spoken[edit.src_pos][0] for edit in edits if edit.tag != "insert"}
    return [index not in wrong for index in range(len(result.words))]


def all_right(result: Transcript, truth: Sequence[str]) -> bool:
    return spoken_words(" ".join(word.word for word in result.words)) == tuple(truth)


def reliabilities(results: Sequence[Transcript], truths: Sequence[Sequence[str]]) -> dict[str, Reliability]:
    """Of words and of sentences, among the results that have a text."""
    pairs = [(result, truth) for result, truth in zip(results, truths, strict=True) if result.words]
    if not pairs:
        return {}
    words = [word.confidence for result, _ in pairs for word in result.words]
    sentences = [result.confidence for result, _ in pairs]
    return {
        "words": reliability(words, [right for pair in pairs for right in words_right(*pair)]),
        "sentences": reliability(sentences, [all_right(*pair) for pair in pairs]),
    }


def reliability(confidences: Sequence[float], outcomes: Sequence[bool]) -> Reliability:
    sure, right = np.array(confidences, float), np.array(outcomes, bool)
    places = np.minimum((sure * _BINS).astype(int), _BINS - 1)
    members = (places == place for place in np.unique(places))
    bins = tuple(Bin(float(sure[own].mean()), float(right[own].mean()), int(own.sum())) for own in members)
    ece = sum(one.count * abs(one.confidence - one.accuracy) for one in bins) / len(sure)
    auroc, wrong = None, np.sort(sure[~right])
    if right.any() and len(wrong):
        beaten = wrong.searchsorted(sure[right], "left") + wrong.searchsorted(sure[right], "right")
        auroc = float(beaten.mean() / 2 / len(wrong))
    return Reliability(len(sure), int(right.sum()), ece, auroc, bins)

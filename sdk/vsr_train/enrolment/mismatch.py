"""Finds clips whose text is not what the lips say, such as labels that slipped by a row."""

from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.text.labels import LeftOut
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.training_clip import TrainingClip
from vsr_train.enrolment.evaluator import Evaluator, floored
from vsr_train.training.validation import Reading

_GROUP = 60
_DISTRACTORS = 60
_FEWEST_OTHER_CLIPS = 4
# In z-scores against wrong texts.
_STANDS_OUT = 2.6
_FAR_BELOW = 2.4
_CHANCE = 1.2


def find_mismatches(takes: Sequence[TrainingClip], read: Reading, backbone: Backbone) -> list[LeftOut]:
    """A label that fits badly proves nothing while the model cannot read this face or these words.

    So labels are checked only if some label clearly fits most clips.
    """
    grammar = backbone.grammar
    rng = np.random.default_rng(0)
    if not takes:
        return []
    distractors = [
        grammar.sample(rng) if grammar else _scrambled_label(takes, rng) for _ in range(_DISTRACTORS)
    ]
    groups = np.array_split(np.array(takes, object), -(-len(takes) // _GROUP))
    evaluator = Evaluator(backbone, Verifier({}))
    return [found for group in groups for found in _mismatches_in(list(group), distractors, read, evaluator)]


def _scrambled_label(takes: Sequence[TrainingClip], rng: np.random.Generator) -> tuple[str, ...]:
    """A wrong text like the labels. A few labels alone cannot show how wrong texts score."""
    others = [takes[index].words for index in rng.integers(len(takes), size=len(takes[0].words))]
    return tuple(words[place % len(words)] for place, words in enumerate(others))


def _mismatches_in(
    takes: list[TrainingClip], distractors: list[tuple[str, ...]], read: Reading, evaluator: Evaluator
) -> Iterator[LeftOut]:
    spellings = {take.words: take.text for take in takes}
    texts = list(dict.fromkeys([*spellings, *distractors]))
    is_own = np.array([[take.words == text for text in texts] for take in takes])
    if (~is_own).sum(axis=0).min() < _FEWEST_OTHER_CLIPS:
        return
    outputs = [read(take.crops) for take in takes]
    fits = _z_scores(np.array([evaluator.likelihoods(output, texts) for output in outputs]), is_own)
    own, best = fits[is_own], fits[:, : len(spellings)].max(axis=1)
    favourites = [texts[index] for index in fits[:, : len(spellings)].argmax(axis=1)]
    heard = [evaluator.nearest(output) for output in outputs]
    # Similar labels get low z-scores, so transcripts that nearly match them count as evidence too.
    spelled = {
        text for text, words in zip(favourites, heard, strict=True) if _word_distance(text, words) <= 0.2
    }
    usual = np.median(best)
    if usual < _STANDS_OUT and 2 * len(spelled) <= len(spellings):
        return
    for index, take in enumerate(takes):
        wrong, rival = _word_distance(take.words, heard[index]), favourites[index]
        opening = f"the lips do not match the label {take.text!r}."
        by_chance, rival_wrong = (
            own[index] < min(usual - _FAR_BELOW, _CHANCE),
            _word_distance(rival, heard[index]),
        )
        plainly = rival_wrong < min(wrong - 0.3, 0.35 if by_chance else 0.2)
        if plainly and best[index] - own[index] > _CHANCE:
            hint = f"They fit {spellings[rival]!r}. Are the labels shifted or swapped?"
            yield LeftOut(take.name, f"{opening} {hint}")
        elif by_chance and wrong >= 0.5:
            yield LeftOut(take.name, f"{opening} Correct it, or record the clip again.")


def _word_distance(text: Sequence[str], heard: Sequence[str]) -> float:
    """The share of words that differ."""
    return Levenshtein.normalized_distance(text, heard)


def _z_scores(scores: Floats, is_own: np.ndarray) -> Floats:
    """(clips, texts) log-probabilities, centred by clip and by text, in deviations of the wrong texts.

    A model that reads a face badly still tells its clips apart, though it prefers the wrong words in all.
    """
    scores = floored(scores)
    for axis in (1, 0):
        scores = scores - np.nanmean(np.where(is_own, np.nan, scores), axis=axis, keepdims=True)
    spread = np.nanstd(np.where(is_own, np.nan, scores), axis=1, keepdims=True)
    fits: Floats = scores / np.maximum(spread, 1e-3)
    return fits

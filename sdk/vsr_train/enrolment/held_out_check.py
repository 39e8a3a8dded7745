"""Tunes a prompt on most of the clips, and lets the rest decide whether to keep it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vsr_runtime.decoding.verifier import Verifier
from vsr_train.data.training_clip import TrainingClip
from vsr_train.enrolment.evaluator import Evaluator, Metrics, floored
from vsr_train.enrolment.holding_out import hold_out
from vsr_train.enrolment.missing_words import is_lopsided
from vsr_train.enrolment.tuning import Tuner
from vsr_train.methods.adaptation import Values
from vsr_train.training.validation import Reading

Refusal = Literal["wrong labels", "harm"]
_SHARE_OF_STEPS_BEFORE_SCORING = 0.6
_STRENGTHS = (1.0, 0.5, 0.25)
# A z-test: the log of a clip's loss ratio varies by about 0.15, and evidence is two standard errors of that.
_EVIDENCE = 0.3
_MOST_RELABELLED_CLIPS, _PERMUTATIONS, _SIGNIFICANCE = 60, 10_000, 0.005


@dataclass(frozen=True)
class HeldOutCheck:
    held: Sequence[TrainingClip]
    before: Metrics
    after: Metrics
    snapshot: Reading
    """The prompt before the held-out clips joined the training, which shows how it will do in use."""
    strength: float
    refusal: Refusal | None


def tune_and_check(
    tuner: Tuner,
    takes: Sequence[TrainingClip],
    verifier: Verifier,
    baselines: Sequence[Reading],
    on_step: Callable[[int], None],
) -> tuple[Values | None, HeldOutCheck]:
    """The prompt, tuned in the end on every clip, or None where the check refuses it."""
    check = check_on_held_out(tuner, takes, verifier, baselines, on_step)
    if check.refusal:
        return None, check
    tuner.tune(takes, 1.0, on_step)
    return tuner.values(check.strength), check


def check_on_held_out(
    tuner: Tuner,
    takes: Sequence[TrainingClip],
    verifier: Verifier,
    baselines: Sequence[Reading],
    on_step: Callable[[int], None],
) -> HeldOutCheck:
    """Picks the greatest strength that clearly lowers the loss of every baseline.

    Failing that, it is the one that lowers it most, or else the least.
    The last baseline is what the user has now. A prompt from a lopsided script starts at half strength,
    because no clip can show what it does to the other words.
    """
    held = hold_out(takes, tuner.seed)
    rest = [take for take in takes if take not in held]
    tuner.tune(rest, _SHARE_OF_STEPS_BEFORE_SCORING, on_step)
    evaluator = Evaluator(tuner.backbone, verifier)
    before = [evaluator.metrics(read, held) for read in baselines]
    scored: dict[float, tuple[float, Reading, Metrics]] = {}
    for strength in _STRENGTHS[1:] if is_lopsided(takes, tuner.backbone.grammar) else _STRENGTHS:
        snapshot = tuner.reading(strength)
        after = evaluator.metrics(snapshot, held)
        scored[strength] = max(paired_change(old, after) for old in before), snapshot, after
        if scored[strength][0] < -_EVIDENCE:
            break
    best = min(scored, key=lambda one: scored[one][0])
    strength = best if scored[best][0] < 0 else min(scored)
    change, snapshot, after = scored[strength]
    unseen_by = dict.fromkeys(held, snapshot) | dict.fromkeys(rest, baselines[-1])
    refusal: Refusal | None = None
    if change > _EVIDENCE:
        refusal = "harm"
    elif relabelling_p_value(evaluator, unseen_by) > _SIGNIFICANCE:
        refusal = "wrong labels"
    return HeldOutCheck(held, before[-1], after, snapshot, strength, refusal)


def paired_change(before: Metrics, after: Metrics) -> float:
    """The mean log ratio of the clips' losses, times the root of their number. A gain is negative."""
    return float(np.log(after.losses / before.losses).sum() / np.sqrt(len(after.losses)))


def relabelling_p_value(evaluator: Evaluator, unseen_by: dict[TrainingClip, Reading]) -> float:
    """A permutation test: the share of shuffles of the labels that fit the clips better than the given order.

    The loss cannot tell, since wrong labels lower it too, by making a model less sure of its mistakes.
    """
    takes = list(unseen_by)[:_MOST_RELABELLED_CLIPS]
    labels = [take.words for take in takes]
    scores = floored(np.array([evaluator.likelihoods(unseen_by[take](take.crops), labels) for take in takes]))
    scores = scores.astype(float) / np.maximum(scores.std(axis=1, keepdims=True), 1e-3)
    clips = np.arange(len(takes))
    shuffles = np.random.default_rng(0).permuted(np.tile(clips, (_PERMUTATIONS, 1)), axis=1)
    return float(np.mean(scores[clips, shuffles].sum(axis=1) > scores.trace() + 1e-6))

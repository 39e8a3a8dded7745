"""Tunes a prompt on most of the clips, and lets the rest decide whether it helps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.formats.scores import Score
from vsr_train.data.training_clip import TrainingClip
from vsr_train.enrolment.evaluator import Evaluator, Metrics
from vsr_train.enrolment.holding_out import hold_out
from vsr_train.enrolment.missing_words import is_lopsided
from vsr_train.enrolment.tuning import Tuner
from vsr_train.methods.adaptation import Values
from vsr_train.training.validation import Reading

_SHARE_OF_STEPS_BEFORE_SCORING = 0.6
_STRENGTHS = (1.0, 0.5, 0.25)
_FEWEST_LABELS_TO_RANK, _MOST_LABELS = 5, 60
_WORST_MEAN_RANK = 0.25


@dataclass(frozen=True)
class Outcome:
    values: Values | None
    """None where nothing helped."""
    held: Sequence[TrainingClip]
    before: Score
    after: Score
    """Both are measured on the held-out clips, before those joined the training."""
    snapshot: Reading
    """The prompt as it was then, which shows how it will do in use."""
    strength: float = 1.0


def tune_and_check(
    tuner: Tuner,
    takes: Sequence[TrainingClip],
    verifier: Verifier,
    rivals: Sequence[Reading],
    on_step: Callable[[int], None],
) -> Outcome:
    """The result must be no worse than any of `rivals`, and better than the last of them.

    A prompt that fails is tried at half and a quarter of its strength. One from a lopsided script starts at
    half, because no clip can show what it does to the other words.
    """
    held = hold_out(takes, tuner.seed)
    rest = [take for take in takes if take not in held]
    tuner.tune(rest, _SHARE_OF_STEPS_BEFORE_SCORING, on_step)
    plain = Evaluator(tuner.backbone, verifier)
    bars, measured = (
        [plain.metrics(rival, held) for rival in rivals],
        cache(partial(plain.metrics, takes=held)),
    )
    labels = list(dict.fromkeys(take.words for take in rest))[:_MOST_LABELS]

    def helps(read: Reading) -> bool:
        return _helps(measured(read), bars, partial(_tells_labels_apart, plain, read, held, labels))

    strengths = _STRENGTHS[1:] if is_lopsided(takes, tuner.backbone.grammar) else _STRENGTHS
    readings = {strength: tuner.reading(strength) for strength in strengths}
    helpful = next((strength for strength in strengths if helps(readings[strength])), None)
    snapshot = readings[helpful or strengths[0]]
    outcome = partial(Outcome, held=held, before=bars[-1].score, snapshot=snapshot)
    if helpful is None:
        return outcome(values=None, after=measured(snapshot).score)
    tuner.tune(takes, 1.0, on_step)
    # The held-out clips are no longer new to it, but what is written must not do worse on them.
    for strength in strengths[strengths.index(helpful) :]:
        if _does_no_harm(measured(tuner.reading(strength)), bars):
            return outcome(values=tuner.values(strength), after=measured(snapshot).score, strength=strength)
    return outcome(values=None, after=measured(tuner.reading(helpful)).score)


def _does_no_harm(new: Metrics, bars: Sequence[Metrics]) -> bool:
    return all(new.errors <= bar.errors for bar in bars)


def _helps(new: Metrics, bars: Sequence[Metrics], tells_labels_apart: Callable[[], bool]) -> bool:
    old = bars[-1]
    gains = (
        new.errors < old.errors
        or new.normalised_nll < old.normalised_nll
        or new.typical_loss < old.typical_loss
    )
    return _does_no_harm(new, bars) and gains and tells_labels_apart()


def _tells_labels_apart(
    evaluator: Evaluator, read: Reading, held: Sequence[TrainingClip], labels: Sequence[Sequence[str]]
) -> bool:
    """Wrong labels also make a model less sure of its mistakes. Only right ones pick their own clips.

    On a face that is read too badly for `find_mismatches` to judge, nothing else notices.
    """
    if len(labels) < _FEWEST_LABELS_TO_RANK:
        return True
    scores = (evaluator.likelihoods(read(take.crops), [take.words, *labels]) for take in held)
    return bool(np.mean([(row[1:] > row[0]).mean() for row in scores]) <= _WORST_MEAN_RANK)

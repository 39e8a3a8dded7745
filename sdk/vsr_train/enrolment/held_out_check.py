"""Tunes a prompt on most of the clips, and lets the rest decide whether it helps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from vsr_runtime.formats.scores import Score
from vsr_runtime.formats.templates import Templates
from vsr_train.data.takes import Take
from vsr_train.enrolment.evaluator import Evaluator, Metrics
from vsr_train.enrolment.holding_out import HeldOut, hold_out
from vsr_train.enrolment.language import Language
from vsr_train.enrolment.missing_words import is_lopsided
from vsr_train.enrolment.phrase_templates import make_templates, trimmed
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
    held_out: int
    before: Score
    after: Score
    """Both are measured on the held-out clips, before those joined the training."""
    strength: float = 1.0
    snapshot: "Snapshot | None" = None


@dataclass(frozen=True)
class Snapshot:
    """The prompt as it was when the held-out clips were new to it. They show how it will do in use."""

    read: Reading
    evaluator: Evaluator
    held: HeldOut
    templates: Templates | None


def tune_and_check(
    tuner: Tuner,
    takes: Sequence[Take],
    language: Language,
    rivals: Sequence[Reading],
    on_step: Callable[[int], None],
    ngrams_of: Callable[[Sequence[Take]], Mapping[str, int] | None] = lambda takes: None,
) -> Outcome:
    """The result must be no worse than any of `rivals`, and better than the last of them.

    A prompt that fails is tried at half and a quarter of its strength. One from a lopsided script starts at
    half, because no clip can show what it does to the other words.
    """
    held = hold_out(takes, language, tuner.seed)
    rest = [take for take in takes if take not in held.takes]
    tuner.tune(rest, _SHARE_OF_STEPS_BEFORE_SCORING, on_step)
    sentences = [take for take in rest if not language.is_phrase(take)]
    plain = Evaluator(tuner.backbone, language.grammar)
    evaluator = Evaluator(tuner.backbone, language.grammar, ngrams_of(rest))

    @cache
    def snapshot_of(read: Reading) -> Snapshot:
        if not language.phrases or tuner.backbone.network.config.output != "ctc":
            return Snapshot(read, evaluator, held, None)
        read = cache(trimmed(read))
        templates = make_templates(read, rest, language.phrases)
        return Snapshot(read, evaluator.matching(templates, language.phrases), held, templates)

    check = HeldOutCheck(snapshot_of, plain, held, sentences, rivals)
    count, before = len(held.takes), check.before
    strengths = _STRENGTHS[1:] if is_lopsided(takes, tuner.backbone.grammar) else _STRENGTHS
    readings = {strength: cache(tuner.reading(strength)) for strength in strengths}
    helpful = next((strength for strength in strengths if check.helps(readings[strength])), None)
    after = check.score(readings[helpful or strengths[0]])
    if helpful is None:
        return Outcome(None, count, before, after)
    tuner.tune(takes, 1.0, on_step)
    # The held-out clips are no longer new to it, but what is written must not do worse on them.
    for strength in strengths[strengths.index(helpful) :]:
        if check.does_no_harm(tuner.reading(strength)):
            return Outcome(
                tuner.values(strength), count, before, after, strength, snapshot_of(readings[helpful])
            )
    return Outcome(None, count, before, check.score(tuner.reading(helpful)))


class HeldOutCheck:
    def __init__(
        self,
        snapshot_of: Callable[[Reading], Snapshot],
        plain: Evaluator,
        held: HeldOut,
        sentences: Sequence[Take],
        rivals: Sequence[Reading],
    ) -> None:
        """`plain` judges the rivals, which lack the new prompt's habits and templates."""
        self._snapshot_of, self._plain, self._held = snapshot_of, plain, held
        self._labels = list(dict.fromkeys(take.words for take in sentences))[:_MOST_LABELS]
        # Each kind is judged apart, so that gains on phrases cannot pay for losses on sentences.
        self._groups = [group for group in (held.sentences, held.repeats) if group]
        readings = [cache(rival) for rival in rivals]
        self._bars = [[plain.metrics(read, group) for group in self._groups] for read in readings]
        self.before = plain.metrics(readings[-1], held.takes).score

    def score(self, read: Reading) -> Score:
        return self._metrics(read, self._held.takes).score

    def does_no_harm(self, read: Reading) -> bool:
        return self._harmless([self._metrics(read, group) for group in self._groups])

    def helps(self, read: Reading) -> bool:
        all_metrics = [self._metrics(read, group) for group in self._groups]
        gains = (
            new.errors < old.errors
            or new.normalised_nll < old.normalised_nll
            or new.typical_loss < old.typical_loss
            for new, old in zip(all_metrics, self._bars[-1], strict=True)
        )
        return self._harmless(all_metrics) and any(gains) and self._tells_labels_apart(read)

    def _metrics(self, read: Reading, takes: Sequence[Take]) -> Metrics:
        snapshot = self._snapshot_of(read)
        return snapshot.evaluator.metrics(snapshot.read, takes)

    def _tells_labels_apart(self, read: Reading) -> bool:
        """Wrong labels also make a model less sure of its mistakes. Only right ones pick their own clips."""
        if len(self._labels) < _FEWEST_LABELS_TO_RANK or not self._held.sentences:
            return True
        scores = (self._plain.likelihoods(read(t), [t.words, *self._labels]) for t in self._held.sentences)
        return bool(np.mean([(row[1:] > row[0]).mean() for row in scores]) <= _WORST_MEAN_RANK)

    def _harmless(self, all_metrics: list[Metrics]) -> bool:
        # A base model only guesses at new phrases, so to match it is not to have learned them.
        if self._held.repeats and 2 * all_metrics[-1].sentences_right <= len(self._held.repeats):
            return False
        return all(
            a.errors <= b.errors for bars in self._bars for a, b in zip(all_metrics, bars, strict=True)
        )

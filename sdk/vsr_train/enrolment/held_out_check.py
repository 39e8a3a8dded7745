"""Tunes a prompt on most of the clips, and lets the rest decide whether it helps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from vsr_runtime.formats.scores import Score
from vsr_runtime.formats.templates import Templates
from vsr_train.data.takes import Take
from vsr_train.enrolment.evaluator import Judge, Verdict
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
    rehearsal: "Rehearsal | None" = None


@dataclass(frozen=True)
class Rehearsal:
    """The prompt as it was when the held-out clips were new to it. They show how it will do in use."""

    read: Reading
    judge: Judge
    held: HeldOut
    templates: Templates | None


def run_trial(
    tuner: Tuner,
    takes: Sequence[Take],
    language: Language,
    rivals: Sequence[Reading],
    on_step: Callable[[int], None],
    habits_of: Callable[[Sequence[Take]], Mapping[str, int] | None] = lambda takes: None,
) -> Outcome:
    """The result must be no worse than any of `rivals`, and better than the last of them.

    A prompt that fails is tried at half and a quarter of its strength. One from a lopsided script starts at
    half, because no clip can show what it does to the other words.
    """
    held = hold_out(takes, language, tuner.seed)
    rest = [take for take in takes if take not in held.takes]
    tuner.tune(rest, _SHARE_OF_STEPS_BEFORE_SCORING, on_step)
    sentences = [take for take in rest if not language.is_phrase(take)]
    plain = Judge(tuner.backbone, language.grammar)
    judge = Judge(tuner.backbone, language.grammar, habits_of(rest))

    @cache
    def rehearse(read: Reading) -> Rehearsal:
        if not language.phrases or tuner.backbone.network.config.output != "ctc":
            return Rehearsal(read, judge, held, None)
        read = cache(trimmed(read))
        templates = make_templates(read, rest, language.phrases)
        return Rehearsal(read, judge.matching(templates, language.phrases), held, templates)

    check = _Check(rehearse, plain, held, sentences, rivals)
    count, before = len(held.takes), check.before
    strengths = _STRENGTHS[1:] if is_lopsided(takes, tuner.backbone.grammar) else _STRENGTHS
    trials = {strength: cache(tuner.reading(strength)) for strength in strengths}
    helpful = next((strength for strength in strengths if check.helps(trials[strength])), None)
    after = check.score(trials[helpful or strengths[0]])
    if helpful is None:
        return Outcome(None, count, before, after)
    tuner.tune(takes, 1.0, on_step)
    # The held-out clips are no longer new to it, but what is written must not do worse on them.
    for strength in strengths[strengths.index(helpful) :]:
        if check.does_no_harm(tuner.reading(strength)):
            return Outcome(tuner.values(strength), count, before, after, strength, rehearse(trials[helpful]))
    return Outcome(None, count, before, check.score(tuner.reading(helpful)))


class _Check:
    def __init__(
        self,
        rehearse: Callable[[Reading], Rehearsal],
        plain: Judge,
        held: HeldOut,
        sentences: Sequence[Take],
        rivals: Sequence[Reading],
    ) -> None:
        """`plain` judges the rivals, which lack the new prompt's habits and templates."""
        self._rehearse, self._plain, self._held = rehearse, plain, held
        self._labels = list(dict.fromkeys(take.words for take in sentences))[:_MOST_LABELS]
        # Each kind is judged apart, so that gains on phrases cannot pay for losses on sentences.
        self._groups = [group for group in (held.sentences, held.repeats) if group]
        readings = [cache(rival) for rival in rivals]
        self._bars = [[plain.verdict(read, group) for group in self._groups] for read in readings]
        self.before = plain.verdict(readings[-1], held.takes).score

    def score(self, read: Reading) -> Score:
        return self._verdict(read, self._held.takes).score

    def does_no_harm(self, read: Reading) -> bool:
        return self._harmless([self._verdict(read, group) for group in self._groups])

    def helps(self, read: Reading) -> bool:
        verdicts = [self._verdict(read, group) for group in self._groups]
        gains = (
            new.errors < old.errors or new.doubt < old.doubt or new.typical_loss < old.typical_loss
            for new, old in zip(verdicts, self._bars[-1], strict=True)
        )
        return self._harmless(verdicts) and any(gains) and self._tells_labels_apart(read)

    def _verdict(self, read: Reading, takes: Sequence[Take]) -> Verdict:
        rehearsal = self._rehearse(read)
        return rehearsal.judge.verdict(rehearsal.read, takes)

    def _tells_labels_apart(self, read: Reading) -> bool:
        """Wrong labels also make a model less sure of its mistakes. Only right ones pick their own clips."""
        if len(self._labels) < _FEWEST_LABELS_TO_RANK or not self._held.sentences:
            return True
        scores = (self._plain.likelihoods(read(t), [t.words, *self._labels]) for t in self._held.sentences)
        return bool(np.mean([(row[1:] > row[0]).mean() for row in scores]) <= _WORST_MEAN_RANK)

    def _harmless(self, verdicts: list[Verdict]) -> bool:
        # A base model only guesses at new phrases, so to match it is not to have learned them.
        if self._held.repeats and 2 * verdicts[-1].sentences_right <= len(self._held.repeats):
            return False
        return all(a.errors <= b.errors for bars in self._bars for a, b in zip(verdicts, bars, strict=True))

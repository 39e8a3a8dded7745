"""Which prompts the held-out clips keep, weaken or refuse."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from vsr_runtime.decoding.verifier import Verifier
from vsr_train.backbones.backbone import load_backbone
from vsr_train.enrolment.evaluator import Evaluator
from vsr_train.enrolment.held_out_check import check_on_held_out, tune_and_check
from vsr_train.enrolment.holding_out import hold_out
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import Tuner, TuningSettings
from vsr_train.training.validation import TorchEncoding, base_reading

QUICK = TuningSettings(steps=30)
NEAREST = Verifier({}, rejects=False)


def take_with(crops, takes):
    return next(take for take in takes if (take.crops == crops[len(crops) // 2]).all(axis=(1, 2)).any())


def test_the_scored_clips_are_not_trained_on_until_they_are_scored(enroll_takes, monkeypatch):
    target, events = find_target(), []
    tuner = Tuner(target.backbone, target.recipe, replace(QUICK, steps=5), 0)
    tune, metrics = tuner.tune, Evaluator.metrics
    monkeypatch.setattr(tuner, "tune", lambda takes, *rest: (events.append(set(takes)), tune(takes, *rest)))
    scored = set()
    monkeypatch.setattr(Evaluator, "metrics", lambda *given: (scored.update(given[-1]), metrics(*given))[1])
    tune_and_check(tuner, enroll_takes[:10], NEAREST, [base_reading(target.backbone.network)], lambda _: None)
    assert (len(events[0]), len(scored), events[0] & scored, len(events[1])) == (8, 2, set(), 10)


class ScriptedTuner:
    """Reads every take rightly at the given strengths, and as "a" at the others."""

    steps, seed = 10, 0

    def __init__(self, takes, good_strengths=()):
        backbone = load_backbone()
        self.backbone = replace(backbone, config=replace(backbone.config, grammar=None))
        self._takes, self._good = takes, good_strengths

    def tune(self, *_):
        pass

    def values(self, strength):
        return {"strength": strength}

    def reading(self, strength):
        return self.spelling(lambda take: take.words if strength in self._good else ["a"])

    def spelling(self, words_of, sureness=20):
        def read(crops):
            tokens = self.backbone.tokenizer.encode(words_of(take_with(crops, self._takes)))
            steps = np.zeros(len(crops), int)
            steps[np.linspace(0, len(crops) - 1, len(tokens)).astype(int)] = tokens
            return TorchEncoding((sureness * torch.eye(54)[steps]).log_softmax(1).numpy())

        return read

    def checked(self, *baselines):
        baselines = baselines or [self.spelling(all_but_one_word)]
        return tune_and_check(self, self._takes, NEAREST, baselines, lambda _: None)


def all_but_one_word(take):
    return take.words[:-1]


@pytest.mark.parametrize(("good", "written"), [([1, 0.5], 1), ([0.5, 0.25], 0.5), ([0.25], 0.25), ([], None)])
def test_the_strongest_prompt_that_lowers_the_held_out_loss_is_kept(enroll_takes, good, written):
    values, check = ScriptedTuner(enroll_takes[:10], good).checked()
    assert (values, check.refusal) == (({"strength": written}, None) if written else (None, "harm"))


def test_one_more_wrong_word_does_not_outweigh_a_lower_loss(enroll_takes):
    tuner = ScriptedTuner(enroll_takes[:10])
    unlucky = hold_out(enroll_takes[:10], 0)[0]
    tuner.reading = lambda _: tuner.spelling(lambda take: take.words[: 6 - (take is unlucky)], 10)
    values, check = tuner.checked(tuner.spelling(lambda take: take.words, 4))
    assert check.after.score.wer.errors > check.before.score.wer.errors and values == {"strength": 1}


def test_a_prompt_with_no_evidence_either_way_is_kept_at_its_weakest(enroll_takes):
    tuner = ScriptedTuner(enroll_takes[:10])
    tuner.reading = lambda _: tuner.spelling(all_but_one_word, 20.5)
    assert tuner.checked()[0] == {"strength": 0.25}


def test_a_slight_gain_at_full_strength_yields_to_a_clear_one_at_half(enroll_takes):
    tuner = ScriptedTuner(enroll_takes[:10])
    tuner.reading = lambda strength: tuner.spelling(all_but_one_word, {1: 19.5, 0.5: 10}[strength])
    assert tuner.checked()[0] == {"strength": 0.5}


def test_a_resumed_prompt_must_do_no_harm_against_no_prompt_either(enroll_takes):
    tuner = ScriptedTuner(enroll_takes[:10])
    tuner.reading = lambda _: tuner.spelling(all_but_one_word)
    earlier = tuner.spelling(lambda take: take.words[:2])
    assert tuner.checked(earlier)[1].refusal is None
    assert tuner.checked(tuner.spelling(lambda take: take.words), earlier)[1].refusal == "harm"


def test_a_prompt_that_reads_every_clip_alike_has_not_learned_from_its_labels(enroll_takes):
    takes = enroll_takes[:10]
    tuner, common = ScriptedTuner(takes), next(one for one in takes if one not in hold_out(takes, 0)).words
    tuner.reading = lambda _: tuner.spelling(lambda take: common)
    values, check = tuner.checked(tuner.spelling(lambda take: ["x"] * 12))
    assert (values, check.refusal) == (None, "wrong labels")


def test_shuffled_labels_are_refused_although_tuning_on_them_lowers_the_loss(enroll_takes):
    target, takes = find_target(), enroll_takes[:10]
    shuffled = [replace(take, words=takes[index - 3].words) for index, take in enumerate(takes)]
    tuner = Tuner(target.backbone, target.recipe, replace(QUICK, steps=15), 0)
    check = check_on_held_out(
        tuner, shuffled, NEAREST, [base_reading(target.backbone.network)], lambda _: None
    )
    assert check.after.losses.sum() < check.before.losses.sum() and check.refusal == "wrong labels"


def test_a_lopsided_script_gets_half_the_strength_at_most(enroll_takes):
    takes = [take for take in enroll_takes if take.words[0] == "set"]
    tuner = ScriptedTuner(takes, [1, 0.5])
    tuner.backbone = load_backbone()
    assert tuner.checked()[0] == {"strength": 0.5}

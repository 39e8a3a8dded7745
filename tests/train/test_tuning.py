"""What tuning changes, and what it leaves alone."""

from dataclasses import replace

import numpy as np
import torch

from vsr_runtime.decoding.verifier import Verifier
from vsr_train.backbones.backbone import load_backbone
from vsr_train.data.batches import Batch
from vsr_train.enrolment import tuning_loss
from vsr_train.enrolment.evaluator import Evaluator
from vsr_train.enrolment.missing_words import MissingWords, places_in_frames
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import _FOR_PROMPTS, Tuner, TuningSettings
from vsr_train.methods.recipe import METHODS, Recipe
from vsr_train.training.losses import batch_loss

QUICK = TuningSettings(steps=30)
NEAREST = Verifier({}, rejects=False)


def test_the_backbone_and_its_batch_norm_stay_frozen(enroll_takes):
    target = find_target(method="add+pad+cat+lora+adapter")
    tuner = Tuner(target.backbone, target.recipe, replace(QUICK, steps=3), 0)
    start = tuner.values()
    tuner.tune(enroll_takes[:3], 1.0, lambda _: None)
    fresh = load_backbone().network.state_dict()
    assert all(
        torch.equal(value.cpu(), fresh[key]) for key, value in target.backbone.network.state_dict().items()
    )
    assert not any(torch.equal(value, start[name]) for name, value in tuner.values().items())


def test_a_frozen_front_end_runs_once_a_batch_and_tunes_as_it_does_at_every_step(enroll_takes, monkeypatch):
    backbone, passes = load_backbone(), []

    def tuned():
        tuner = Tuner(backbone, Recipe.parse("cat"), replace(QUICK, steps=6), 0)
        with backbone.network.front_end.register_forward_hook(lambda _, __, out: passes.append(len(out))):
            tuner.tune(enroll_takes[:3], 1.0, lambda _: None)
        return torch.cat([value.ravel() for value in tuner.values().values()])

    once = tuned()
    assert passes.count(_FOR_PROMPTS.size) == 3
    monkeypatch.setattr(Recipe, "changes_front_end", True)
    assert torch.equal(once, tuned()) and passes.count(_FOR_PROMPTS.size) == 3 + 6


def test_methods_together_take_the_steps_of_the_one_that_needs_most():
    def steps(method):
        return Tuner(load_backbone(), Recipe.parse(method), TuningSettings(), 0).steps

    assert steps("adapter") == METHODS["adapter-att"].steps < METHODS["pad"].steps == steps("adapter+pad")


def test_a_script_that_always_starts_alike_does_not_make_every_sentence_start_so(
    enroll_takes, test_takes, monkeypatch
):
    target = find_target()
    evaluator, script = (
        Evaluator(target.backbone, NEAREST),
        [t for t in enroll_takes if t.words[1] == "red"],
    )

    def reds_after_tuning():
        tuner = Tuner(target.backbone, target.recipe, QUICK, 0)
        tuner.tune(script, 1.0, lambda _: None)
        return sum(" red " in " ".join(evaluator.nearest(tuner.reading()(take.crops))) for take in test_takes)

    guarded = reds_after_tuning()
    monkeypatch.setattr(tuning_loss, "MissingWords", lambda _, *rest: MissingWords(enroll_takes, *rest))
    assert guarded + 3 <= reds_after_tuning()


def test_a_word_that_the_script_lacks_is_never_pushed_down(enroll_takes):
    backbone = load_backbone()
    tokenizer, takes = backbone.tokenizer, [take for take in enroll_takes if take.words[0] in ("bin", "set")]
    spans = 10 + 8.0 * (np.arange(6)[:, None] + [0, 1])
    batch = Batch(
        views=torch.zeros(1, 70),
        lengths=torch.tensor([70]),
        words=[takes[0].words],
        spans=[spans],
        speakers=[""],
        babble=torch.zeros(1, 70, dtype=torch.bool),
    )
    logits = torch.zeros(1, 70, len(tokenizer), requires_grad=True)
    missing = MissingWords(takes, backbone.grammar, tokenizer, [0])
    masked = missing.masked_softmax(logits.log_softmax(2), places_in_frames(batch))
    batch_loss("ctc", masked, batch, tokenizer).backward()
    push = {letter: float(logits.grad[0, 10:16, tokenizer.encode(letter)].sum()) for letter in "slp"}
    assert push["s"] > 0.05 and abs(push["l"]) < 1e-4 and abs(push["p"]) < 1e-4

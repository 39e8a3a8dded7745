"""Tunes a prompt to draw the takes of each phrase together, and keeps it only if unseen takes gain."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.enrolment.recordings import Recording
from vsr_runtime.phrases.book_check import ENOUGH_TAKES, tried_on
from vsr_runtime.phrases.matcher import PhraseMatcher
from vsr_runtime.phrases.take_set import Take as BookTake
from vsr_runtime.phrases.take_set import TakeSet
from vsr_runtime.streaming.takes import sample_of_take
from vsr_runtime.text.normalisation import phrase_key
from vsr_runtime.vision.movement import moving_frames
from vsr_train.data.batches import Batch
from vsr_train.data.loading import take_of
from vsr_train.data.takes import Take
from vsr_train.enrolment.tuning import Tuner
from vsr_train.networks.lip_reader import Result
from vsr_train.training.auxiliary_losses import matching_loss
from vsr_train.training.validation import Reading

# One more take right is luck.
_LEAST_GAIN = 2
_Numbered = list[tuple[int, Recording]]


def tune_on_phrases(
    tuner: Tuner, takes: Sequence[Recording], verifier: Verifier, on_step: Callable[[int], None]
) -> bool:
    """Whether the tuner's values are worth keeping. Where they could not be, no step is taken."""
    groups: dict[tuple[str, ...], list[Recording]] = defaultdict(list)
    for take in takes:
        groups[phrase_key(take.label.text)].append(take)
    held = [(phrase, own[-1]) for phrase, own in enumerate(groups.values()) if len(own) >= ENOUGH_TAKES]
    rest = [
        (phrase, take)
        for phrase, own in enumerate(groups.values())
        for take in own
        if (phrase, take) not in held
    ]
    if len(held) < _LEAST_GAIN or (before := _mistakes(tuner.reading(), rest, held, verifier)) < _LEAST_GAIN:
        return False
    tuner.tune_with([_as_one_word(tuner, *one) for one in rest], _loss, 1.0, on_step)
    return _mistakes(tuner.reading(), rest, held, verifier) <= before - _LEAST_GAIN


def _mistakes(read: Reading, rest: _Numbered, held: _Numbered, verifier: Verifier) -> int:
    """Held-out takes that are not read right, and those that give a command in a book without their
    phrase."""
    known, new = (
        [BookTake.of(sample_of_take(one.lips, read, ""), phrase) for phrase, one in part]
        for part in (rest, held)
    )
    matcher = PhraseMatcher(TakeSet(known), {phrase: one.label.text for phrase, one in rest})
    tried = [tried_on(matcher, take, verifier) for take in new]
    return sum(
        (not one.accepted or one.nearest != one.take.record.phrase) + one.stranger_accepted for one in tried
    )


def _as_one_word(tuner: Tuner, phrase: int, recording: Recording) -> Take:
    """Its text may have no spelling, so its number stands in, in tokens that the backbone has."""
    tokenizer, moves = tuner.backbone.tokenizer, np.flatnonzero(moving_frames(recording.lips.crops))
    word = "".join(chr(ord("a") + int(digit)) for digit in str(phrase)) if "a" in tokenizer.tokens else None
    spans = np.array([[max(moves[0] - 2, 0), moves[-1] + 1]], np.float32)
    return replace(
        take_of(recording), words=(word or tokenizer.spell([1 + phrase % (len(tokenizer) - 1)]),), spans=spans
    )


def _loss(result: Result, batch: Batch, before: Callable[[], Result]) -> Tensor:
    return matching_loss(result.features - result.features.mean(dim=1, keepdim=True), batch, views=1)

"""Speech to samples, in one way for takes and for reading."""

from dataclasses import replace

import numpy as np

from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.phrases.samples import sample_of
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.movement import moving_frames

# Part of the stored format, since the network's features depend on how much rest it sees.
_REST_BEFORE, _REST_AFTER = 10, 7


def padded(speech: Speech) -> Speech:
    """With the same rest before and after it, however tightly it was cut."""
    moves = np.flatnonzero(speech.moving) if speech.moving.any() else np.array([0, len(speech) - 1])
    order = np.arange(moves[0] - _REST_BEFORE, moves[-1] + 1 + _REST_AFTER)
    real, order = (order >= 0) & (order < len(speech)), order.clip(0, len(speech) - 1)
    moving, made_up = speech.moving[order] & real, speech.made_up[order] & real
    return replace(
        speech, crops=speech.crops[order], moving=moving, made_up=made_up, ticks=speech.ticks[order]
    )


def sample_of_speech(speech: Speech, encode: Encode, network: str, pace: float = 1.0) -> Sample:
    """`pace` plays it that many times as fast."""
    if pace != 1:
        order = np.arange(0, len(speech), pace).astype(int)
        crops = speech.crops[order]
        speech = Speech(crops, np.array(moving_frames(crops)), speech.made_up[order], order, speech.start)
    speech = padded(speech)
    features = encode(speech.crops).features
    assert features is not None
    return sample_of(features, speech.moving, network)

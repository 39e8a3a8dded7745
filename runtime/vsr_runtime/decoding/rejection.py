"""Whether the lips said the nearest sentence, or something else."""

from collections.abc import Callable

import numpy as np

from vsr_runtime.decoding.transcript import Hypothesis

# A text may miss by this many times the head's own uncertainty, within these bounds in nats a letter.
_LOSS_OVER_ENTROPY = 4.0
_LOSS_BOUNDS = (1.0, 3.5)
_SLACK = 3.0
# Muddle is misfit and blur together, in nats a letter. Below this, it is plainly speech.
_PLAIN = 0.8
# As the muddle grows over this range, so does the factor by which the clip must read better forwards.
_UNCERTAINTIES, _FORWARD_LEADS = (2.5, 3.7), (0.85, 1.8)


def mismatches(hypothesis: Hypothesis) -> bool:
    low, high = (hypothesis.letters * bound for bound in _LOSS_BOUNDS)
    return not hypothesis.ctc_loss <= _SLACK + min(
        max(_LOSS_OVER_ENTROPY * hypothesis.clip_entropy, low), high
    )


def is_no_speech(hypothesis: Hypothesis, backwards: Callable[[], Hypothesis]) -> bool:
    """A new face and a chewing mouth both read badly. But speech reads far worse backwards, and chewing not.

    A large grammar has a sentence near to anything, so the misfit alone cannot tell.
    """
    uncertainty = hypothesis.ctc_loss + hypothesis.clip_entropy
    if uncertainty <= _PLAIN * hypothesis.letters:
        return False
    other = backwards()
    lead = np.interp(uncertainty / hypothesis.letters, _UNCERTAINTIES, _FORWARD_LEADS)
    return (
        bool(other.words)
        and not other.judged
        and bool(other.ctc_loss + other.clip_entropy < lead * uncertainty)
    )

"""Whether the lips said the nearest sentence, or something else."""

from collections.abc import Callable

import numpy as np

from vsr_runtime.decoding.transcript import Guess

# A text may miss by this many times the head's own uncertainty, within these bounds in nats a letter.
_MISFIT_OVER_BLUR = 4.0
_MISFIT_BOUNDS = (1.0, 3.5)
_SLACK = 3.0
# Muddle is misfit and blur together, in nats a letter. Below this, it is plainly speech.
_PLAIN = 0.8
# As the muddle grows over this range, so does the factor by which the clip must read better forwards.
_MUDDLES, _FORWARD_LEADS = (2.5, 3.7), (0.85, 1.8)


def mismatches(guess: Guess) -> bool:
    low, high = (guess.letters * bound for bound in _MISFIT_BOUNDS)
    return not guess.misfit <= _SLACK + min(max(_MISFIT_OVER_BLUR * guess.blur, low), high)


def is_no_speech(guess: Guess, backwards: Callable[[], Guess]) -> bool:
    """A new face and a chewing mouth both read badly. But speech reads far worse backwards, and chewing not.

    A large grammar has a sentence near to anything, so the misfit alone cannot tell.
    """
    muddle = guess.misfit + guess.blur
    if muddle <= _PLAIN * guess.letters:
        return False
    other = backwards()
    lead = np.interp(muddle / guess.letters, _MUDDLES, _FORWARD_LEADS)
    return bool(other.words) and not other.judged and bool(other.misfit + other.blur < lead * muddle)

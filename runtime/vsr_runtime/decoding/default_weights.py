"""The verifier's weights for an engine that was never calibrated.

They were fitted on grid-tiny-1. Those for texts weigh the faults more than `calibrate` does, and leave out
the entropy, whose scale differs most from one network to the next.
"""

from vsr_runtime.formats.calibration import BIAS, OWN_PHRASES, VERSION_1_PHRASES, Acceptance, mode_of

# The nearest takes are of a phrase that is not allowed now, or of no command.
_RIVALS = {BIAS: 9.0, "a rival wins": -20.0}
_GAPS = {BIAS: 6.0, "made-up frames": -3.0}
_TEXT: Acceptance = {
    "foreign": {BIAS: 0.68, "mean gap": -0.18, "mean loss": -1.16, "brevity": -4.57},
    "another text": {BIAS: 1.78, "worst word's loss": -2.11, "mean loss": -0.11, "brevity": 6.39},
    "too little": {BIAS: 2.37, "mean loss": -1.12, "brevity": -0.48, "stillest word": -3.86},
    "too much": {
        BIAS: 2.15,
        "mean gap": -0.06,
        "gap outside the words": -0.34,
        "extra words": -2.13,
        "extra tokens": -0.95,
    },
    "too slow": {BIAS: 7.97, "slowness": -8.85, "mean loss": -0.87},
    "a gap": {BIAS: 5.98, "made-up frames": -2.90},
}
_PHRASES: Acceptance = {
    "foreign": {
        BIAS: -0.27,
        "distance over the spacing": -5.03,
        "distance over a rival's": -3.82,
        "distance over the phrase's spread": -6.76,
        "lack of contrast": -6.22,
    },
    "too little": {
        BIAS: -1.68,
        "distance over the spacing": -3.53,
        "distance over a first part's": -8.52,
        "distance over a last part's": -8.23,
    },
    "too much": {
        BIAS: 8.27,
        "distance over the spacing": -4.13,
        "worst stretch": -3.65,
        "change of pace": -8.93,
    },
    "a gap": {BIAS: 8.28, "made-up frames": -2.22},
}
_OTHERS: dict[str, Acceptance] = {
    OWN_PHRASES: _PHRASES | {"a rival": _RIVALS},
    # The odds are even at the limit that the prompt's enrolment set.
    VERSION_1_PHRASES: {"foreign": {"distance over its limit": -12.0}, "a rival": _RIVALS, "a gap": _GAPS},
    # And where the word has a fiftieth of the probability of the likeliest that the network knows.
    mode_of("class", closed=True): {"foreign": {BIAS: 4.0, "word's gap": -1.0}, "a gap": _GAPS},
}


def default_acceptance(mode: str) -> Acceptance:
    return _OTHERS.get(mode, _TEXT)

"""The verifier's weights for an engine that was never calibrated.

They were fitted on grid-tiny-1, without the evidence whose scale differs most from one network to the next.
"""

from vsr_runtime.formats.calibration import BIAS, OWN_PHRASES, VERSION_1_PHRASES, Acceptance, mode_of

_GAPS = {BIAS: 6.0, "made-up frames": -3.0}
_TEXT: Acceptance = {
    "foreign": {
        BIAS: 1.12,
        "mean gap": -0.09,
        "mean loss": -1.44,
        "brevity": -3.18,
        "movement outside the words": -0.60,
    },
    "too little": {BIAS: 3.19, "mean loss": -0.99, "brevity": -2.51, "stillest word": -4.29},
    "too much": {
        BIAS: 5.31,
        "worst word's gap": -0.48,
        "mean gap": -1.12,
        "gap outside the words": -0.45,
        "brevity": 2.40,
        "movement outside the words": -2.12,
    },
    "another text": {
        BIAS: 3.68,
        "worst word's loss": -2.11,
        "mean loss": -0.25,
        "brevity": 5.76,
        "movement outside the words": -0.84,
        "stillest word": -0.87,
    },
    "a gap": {BIAS: 6.02, "made-up frames": -2.89},
}
_PHRASES: Acceptance = {
    "foreign": {
        BIAS: -1.25,
        "distance over the spacing": -2.19,
        "distance over a rival's": -2.82,
        "distance over a first part's": -2.51,
        "distance over a last part's": -0.13,
        "worst stretch": -1.32,
        "few takes": 1.46,
        "few phrases": -3.65,
    },
    "too little": {
        BIAS: -3.98,
        "distance over the spacing": -2.79,
        "distance over a first part's": -9.12,
        "distance over a last part's": -9.75,
        "worst stretch": -0.66,
        "few takes": 3.43,
        "few phrases": -2.02,
        "distance over the phrase's spread": -0.30,
    },
    "too much": {
        BIAS: 7.68,
        "distance over the spacing": -1.77,
        "distance over a rival's": -3.39,
        "distance over a first part's": -4.58,
        "worst stretch": -4.17,
        "change of pace": -7.16,
        "few takes": 0.25,
        "few phrases": -6.63,
        "distance over the phrase's spread": -0.08,
    },
    "a gap": {BIAS: 8.32, "made-up frames": -2.46},
}
_OTHERS: dict[str, Acceptance] = {
    OWN_PHRASES: _PHRASES,
    # The odds are even at the limit that the prompt's enrolment set.
    VERSION_1_PHRASES: {"foreign": {"distance over its limit": -12.0, "a rival wins": -20.0}, "a gap": _GAPS},
    # And where the word has a fiftieth of the probability of the likeliest that the network knows.
    mode_of("class", closed=True): {"foreign": {BIAS: 4.0, "word's gap": -1.0}, "a gap": _GAPS},
}


def default_acceptance(mode: str) -> Acceptance:
    return _OTHERS.get(mode, _TEXT)

"""The verifier's fitted weights, and the stable names that they are stored under."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, Final, Literal

from pydantic import Field

Check = Literal["foreign", "substituted", "truncated", "inserted", "slow", "gap", "rival"]
"""The ways in which a reading can be false."""
# fmt: off
Feature = Literal[
    "bias", "made_up_frames",
    # Of a spelled text.
    "mean_gap", "worst_word_gap", "gap_outside_words", "word_gap", "mean_loss", "worst_word_loss", "entropy",
    "brevity", "extra_words", "extra_tokens", "babble", "worst_babble", "most_silent_word", "stillest_word",
    "speech_outside_words", "movement_outside_words", "slowness",
    # Of a recorded phrase.
    "distance", "over_book_spread", "over_phrase_spread", "worst_stretch", "stretch_over_spread",
    "margin", "rival_share", "part_margin", "shorter", "longer", "few_takes", "over_limit", "cohort_shift",
]
# fmt: on
BIAS: Final = "bias"
OWN_PHRASES = "own phrases"
VERSION_1_PHRASES = "version 1 phrases"
_Weight = Annotated[float, Field(allow_inf_nan=False)]
Acceptance = dict[Check, dict[Feature, _Weight]]
"""A logistic regression for each check. A name that is not listed above is refused on load."""

_VERSION_2_NAMES = {
    "another text": "substituted",
    "too little": "truncated",
    "too much": "inserted",
    "too slow": "slow",
    "a gap": "gap",
    "worst stretch of babble": "worst_babble",
}


@dataclass(frozen=True)
class Calibration:
    """Logistic regressions. The defaults leave the decoder's word scores as they are."""

    word: Annotated[tuple[_Weight, ...], Field(min_length=8, max_length=8)] = (0.0, 1.0, *[0.0] * 6)
    sentence: tuple[_Weight, _Weight] = (0.0, 1.0)
    clips: int = 0
    acceptance: Acceptance | None = None
    """None leaves it to the engine's, or to the default weights."""


Calibrations = dict[str, Calibration]
"""By way of reading, such as "ctc closed": the scores of each mean something else."""


def mode_of(search: str, closed: bool) -> str:
    return f"{search} {'closed' if closed else 'free'}"


def tuned(mode: str, is_misread: bool = False) -> str:
    """Names an engine's weights for tuned prompts that bring none of their own, as version 1's do."""
    return f"{mode} tuned{' and misread' * is_misread}"


def untuned(name: str) -> str:
    return name.partition(" tuned")[0]


def is_free(mode: str) -> bool:
    return mode.endswith(" free")


def overlaid(engine: Calibrations, user: Calibrations) -> Calibrations:
    return engine | {
        mode: own
        if own.acceptance or mode not in engine
        else replace(own, acceptance=engine[mode].acceptance)
        for mode, own in user.items()
    }


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It had three word features less, and fitted grammars and lists apart. The grammar's fit stays."""
    stored, migrated = document.get("confidence") or {}, {}
    for mode, own in sorted(stored.items(), key=lambda item: item[0].endswith(" grammar")):
        search, _, language = mode.partition(" ")
        name = VERSION_1_PHRASES if mode == OWN_PHRASES else mode_of(search, language != "free")
        migrated[name] = own | {"word": [*own["word"], 0.0, 0.0, 0.0]}
    return document | {"confidence": migrated} if stored else document


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Its keys were prose. Its weights for own phrases weighed distances that the matcher does not take."""

    def renamed(weights: dict[str, Any]) -> dict[str, Any]:
        return {
            _VERSION_2_NAMES.get(name) or re.sub("(?:'s| the)?[ -]", "_", name): (
                renamed(value) if isinstance(value, dict) else value
            )
            for name, value in weights.items()
        }

    migrated = {
        mode: own
        | {"acceptance": None if mode == OWN_PHRASES else renamed(own.get("acceptance") or {}) or None}
        for mode, own in (document.get("confidence") or {}).items()
    }
    return document | {"confidence": migrated} if migrated else document


CONFIDENCE_MIGRATIONS = (_from_version_1, _from_version_2)

"""The verifier's fitted weights."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

BIAS = "bias"
OWN_PHRASES = "own phrases"
VERSION_1_PHRASES = "version 1 phrases"
_Weight = Annotated[float, Field(allow_inf_nan=False)]


Acceptance = dict[str, dict[str, _Weight]]
"""For each way in which a reading can be false, the weight of each piece of evidence that it is not."""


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


def is_free(mode: str) -> bool:
    return mode.endswith(" free")


def overlaid(engine: Calibrations, user: Calibrations) -> Calibrations:
    def whole(mode: str, own: Calibration) -> Calibration:
        return (
            own if own.acceptance or mode not in engine else replace(own, acceptance=engine[mode].acceptance)
        )

    return engine | {mode: whole(mode, own) for mode, own in user.items()}


def from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had three features less, and fitted a grammar and a list apart.

    The grammar's fit is the more cautious.
    """
    migrated = {}
    for mode, own in sorted(stored.items(), key=lambda item: item[0].endswith(" grammar")):
        search, _, language = mode.partition(" ")
        name = VERSION_1_PHRASES if mode == OWN_PHRASES else mode_of(search, language != "free")
        migrated[name] = own | {"word": [*own["word"], 0.0, 0.0, 0.0]}
    return migrated

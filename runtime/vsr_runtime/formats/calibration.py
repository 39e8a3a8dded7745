"""The fitted weights behind confidences."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

_Weight = Annotated[float, Field(allow_inf_nan=False)]


@dataclass(frozen=True)
class Calibration:
    """Two logistic regressions. The defaults leave the decoder's word scores as they are."""

    word: Annotated[tuple[_Weight, ...], Field(min_length=5, max_length=5)] = (0.0, 1.0, 0.0, 0.0, 0.0)
    sentence: tuple[_Weight, _Weight] = (0.0, 1.0)
    clips: int = 0


Calibrations = dict[str, Calibration]
"""By way of reading, such as "ctc grammar": the scores of each mean something else."""

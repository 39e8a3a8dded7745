"""Chooses the takes that a full book drops to make room for new ones."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vsr_runtime.formats.takes import OTHER
from vsr_runtime.phrases.samples import trajectory_of
from vsr_runtime.phrases.take_set import Exemplar, score_of
from vsr_runtime.phrases.warping import unit

ENOUGH_TAKES, _MOST_TAKES = 3, 12
# What is no command varies far more than one phrase does.
_PHRASES_WORTH_OF_OTHERS = 4
_RECORD_BYTES = 40


def surplus(
    takes: Sequence[Exemplar], new: Sequence[Exemplar], only_corrections: bool, room: int
) -> list[Exemplar]:
    """Never one of `new`. The book outgrows `room` bytes sooner than leave a phrase with too few takes.

    Recordings and corrections of a phrase are separate pools, and a correction displaces only corrections.
    """
    kept, dropped, spared = list(takes), list[Exemplar](), set(new)
    while True:
        counts, is_over = Counter(map(_pool, kept)), sum(map(_bytes, kept)) > room
        fullness = {
            take: counts[_pool(take)] / (_PHRASES_WORTH_OF_OTHERS if take.record.phrase == OTHER else 1)
            for take in kept
            if take not in spared and take.record.corrected >= only_corrections
        }
        fullest = max(fullness, key=fullness.__getitem__, default=None)
        if fullest is None or fullness[fullest] <= (ENOUGH_TAKES if is_over else _MOST_TAKES):
            return dropped
        dropped.append(_least_useful([take for take in fullness if _pool(take) == _pool(fullest)], kept))
        kept.remove(dropped[-1])


def _least_useful(pool: Sequence[Exemplar], takes: Sequence[Exemplar]) -> Exemplar:
    """One that looks mislabelled, else the most redundant of the best covered day, else of the oldest."""
    owners = np.array([take.record.phrase for take in takes])
    unfitted = unit(np.stack([take.trajectory for take in takes]))
    days = Counter(take.record.date for take in takes if _pool(take) == _pool(pool[0]))

    def usefulness(take: Exemplar) -> tuple[bool, int, str, float]:
        score = score_of(takes.index(take), owners, unfitted, unit(trajectory_of(take.frames[::-1])))
        own = score.spread[0] if score.spread else score.rival
        return own <= score.rival, -max(days[take.record.date], 2), take.record.date or "", own

    return min(pool, key=usefulness)


def _pool(take: Exemplar) -> tuple[int, bool]:
    return take.record.phrase, take.record.corrected


def _bytes(take: Exemplar) -> int:
    return take.frames.size // 2 + _RECORD_BYTES

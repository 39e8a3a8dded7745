"""Chooses the takes that a book keeps when it is full."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vsr_runtime.formats.takes import OTHER
from vsr_runtime.phrases.take_set import DETOUR, Take, TakeSet
from vsr_runtime.phrases.warping import warped_distances

_FEWEST_TAKES, _MOST_TAKES = 2, 12
# What is no command varies far more than one phrase does.
_PHRASES_WORTH_OF_OTHERS = 4
_RECORD_BYTES = 16


def pruned(takes: Sequence[Take], room: int) -> Sequence[Take]:
    """Within `room` bytes, if two takes a phrase are.

    The fullest phrase loses the take that is most like another.
    """
    counts, size = Counter(take.record.phrase for take in takes), sum(map(_bytes, takes))

    def share(phrase: int) -> float:
        return counts[phrase] / (_PHRASES_WORTH_OF_OTHERS if phrase == OTHER else 1)

    def too_full() -> int | None:
        phrase = max(counts, key=share)
        return phrase if share(phrase) > (_FEWEST_TAKES if size > room else _MOST_TAKES) else None

    if too_full() is None:
        return takes
    space, kept, apart = TakeSet(takes), np.ones(len(takes), bool), dict[int, np.ndarray]()
    while (phrase := too_full()) is not None:
        own = np.flatnonzero(space.owners == phrase)
        if phrase not in apart:
            apart[phrase] = np.array(
                [warped_distances(one, space.embedded[own], DETOUR) for one in space.embedded[own]]
            )
            np.fill_diagonal(apart[phrase], np.inf)
        # A correction is a take that the book once got wrong, so it goes last.
        worth = apart[phrase][:, kept[own]].min(axis=1) + [
            takes[index].record.corrected for index in own.tolist()
        ]
        dropped = own[np.where(kept[own], worth, np.inf).argmin()]
        kept[dropped], counts[phrase], size = False, counts[phrase] - 1, size - _bytes(takes[dropped])
    return [take for take, stays in zip(takes, kept, strict=True) if stays]


def _bytes(take: Take) -> int:
    return take.frames.size // 2 + _RECORD_BYTES

"""The obvious counterpart of an English command: the same words, with one swapped for its opposite."""

import re
from collections.abc import Iterator, Sequence

from vsr_runtime.text.normalisation import phrase_key

_PAIRS = re.findall(
    r"(\w+)/(\w+)",
    """on/off up/down yes/no open/close open/shut left/right more/less start/stop play/pause hot/cold
    warm/cool warmer/cooler warmer/colder louder/quieter brighter/darker higher/lower raise/lower
    faster/slower increase/decrease next/previous forward/back lock/unlock mute/unmute accept/decline
    better/worse""",
)


def missing_counterparts(phrases: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each phrase that has none among `phrases`, with the likeliest one."""
    known = set(map(phrase_key, phrases))
    for phrase in phrases:
        swapped = [
            phrase[: word.start()]
            + (new.capitalize() if word[0][0].isupper() else new)
            + phrase[word.end() :]
            for word in re.finditer(r"[\w']+", phrase)
            for pair in _PAIRS
            for old, new in (pair, pair[::-1])
            if word[0].lower() == old
        ]
        if swapped and known.isdisjoint(map(phrase_key, swapped)):
            yield phrase, swapped[-1]

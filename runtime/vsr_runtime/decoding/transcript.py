"""What was said, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any, Literal

Reason = Literal["still", "no speech", "no match", "interrupted"]
Kind = Literal["partial", "final", "face lost", "mouth hidden", "frames missing", "mouth visible"]


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    """Seconds from the clip's start."""
    end: float
    confidence: float


@dataclass(frozen=True)
class Alternative:
    text: str
    share: float
    """Of the search's probability. It says how texts compare, not whether any was said."""


@dataclass(frozen=True)
class Transcript:
    text: str = ""
    confidence: float = 0.0
    words: tuple[Word, ...] = ()
    calibrated: bool = False
    """Whether the confidences were fitted to be the probability of being right."""
    reason: Reason | None = None
    """Why the text is empty."""
    alternatives: tuple[Alternative, ...] = ()
    """The likeliest texts, best first, whether or not one was accepted."""
    utterances: tuple["Update", ...] = ()
    """Where `read` found several: each of them, rejected ones included."""
    events: tuple["Update", ...] = ()
    """Where in a long video the mouth could not be seen."""

    def __str__(self) -> str:
        return self.text

    def values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Transcript)}


@dataclass(frozen=True)
class Hypothesis(Transcript):
    """A decoder's best text, before it is judged, with how well the lips bear it out."""

    fits: tuple[float, ...] = ()
    """For each word, the mean log-probability of its tokens."""
    entropies: tuple[float, ...] = ()
    """For each word, the head's mean entropy over its frames."""
    ctc_loss: float = 0.0
    """Minus the head's log-probability of the text."""
    clip_entropy: float = 0.0
    """The head's entropy over the clip, which is high on a face that it reads badly."""
    judged: bool = False
    """Whether the decoder has decided by itself if this matches. If it does not, `reason` says so."""
    by_template: bool = False

    @property
    def letters(self) -> int:
        return max(sum(len(word.word) for word in self.words), 1)


@dataclass(frozen=True)
class Update(Transcript):
    """One thing that happened in a stream. Only the two kinds of transcript have a text."""

    kind: Kind = "final"
    start: float = 0.0
    end: float = 0.0
    message: str = ""
    """For an event: the cause and the remedy, in words for the user."""

    @property
    def final(self) -> bool:
        return self.kind == "final"


def joined(updates: Sequence[Update], calibrated: bool) -> Transcript:
    utterances = tuple(update for update in updates if update.final)
    events = tuple(update for update in updates if update.kind not in ("partial", "final"))
    if not (said := [one for one in utterances if one.text]):
        first = utterances[0] if utterances else Transcript(calibrated=calibrated, reason="no speech")
        return replace(Transcript(**first.values()), utterances=utterances, events=events)
    return Transcript(
        " ".join(one.text for one in said),
        prod(one.confidence for one in said),
        tuple(word for one in said for word in one.words),
        all(one.calibrated for one in said),
        utterances=utterances,
        events=events,
    )


_REASONS = {
    "still": "the lips do not move",
    "no speech": "no speech is seen, or none that is like an allowed sentence",
    "no match": "the lips match nothing that may be said",
    "interrupted": "the mouth went out of sight",
}


def why_empty(result: Transcript) -> str:
    nearest = f" (the nearest is {result.alternatives[0].text!r})" if result.alternatives else ""
    return _REASONS[result.reason or "no speech"] + nearest

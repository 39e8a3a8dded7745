"""What was said, and when."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from math import prod
from typing import Any, Literal

from vsr_runtime.formats.calibration import Check
from vsr_runtime.formats.takes import Sample
from vsr_runtime.text.hotwords import Hotwords
from vsr_runtime.vision.quality import PictureQuality

Reason = Literal["still", "no speech", "no match", "unfinished", "interrupted"]
Kind = Literal[
    "partial",
    "final",
    "face lost",
    "face changed",
    "other face",
    "mouth hidden",
    "frames missing",
    "mouth visible",
]


@dataclass(frozen=True)
class Word:
    """One word of a transcript."""

    word: str
    start: float
    """Seconds from the clip's start."""
    end: float
    confidence: float


@dataclass(frozen=True)
class Alternative:
    """A text that the search weighed."""

    text: str
    share: float
    """Of the search's probability. It says how texts compare, not whether any was said."""


@dataclass(frozen=True)
class Diagnostics:
    """Why a reading came out as it did. It holds no picture, so it can go in a report to support."""

    probability: float = 0.0
    """The verifier's, that the nearest text was said."""
    weakest_check: Check | None = None
    """The check that it came nearest to failing."""
    picture: PictureQuality = field(default_factory=PictureQuality)


@dataclass(frozen=True)
class Transcript:
    """What `read` returns. `str()` gives its text."""

    text: str = ""
    """Empty unless something that may be said was said."""
    confidence: float = 0.0
    """That the whole text is right."""
    words: tuple[Word, ...] = ()
    calibrated: bool = False
    """Whether the confidences were fitted to be the probability of being right."""
    reason: Reason | None = None
    """Why the text is empty."""
    alternatives: tuple[Alternative, ...] = ()
    """Up to five likeliest texts, best first, whether or not one was accepted."""
    utterances: tuple["Update", ...] = ()
    """Each final that `read` found, rejected ones included."""
    events: tuple["Update", ...] = ()
    """Where the mouth could not be seen."""
    free: bool = False
    """Whether the text comes from free decoding, and not from phrases or a grammar."""
    suggestion: str | None = None
    """Where there is no text: one that is worth asking the user about. Never act on it unconfirmed."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics, compare=False)
    sample: Sample | None = field(default=None, repr=False, compare=False)
    """What `PhraseBook.correct` learns from: the network's features, and no picture."""

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, without `free` and `sample`."""
        plain = asdict(replace(self, utterances=(), events=(), sample=None))
        del plain["free"], plain["sample"]
        return plain | {
            name: [one.to_dict() for one in getattr(self, name)] for name in ("utterances", "events")
        }


@dataclass(frozen=True)
class Update:
    """One thing that happened in a stream.

    It passes on the fields of its transcript, which are empty in an event.
    """

    kind: Kind
    start: float
    """Seconds, on the clock of the frames' timestamps."""
    end: float
    transcript: Transcript | None = None
    """Of a partial or a final."""
    message: str = ""
    """Of an event: the cause and the remedy, in words for the user."""

    @property
    def final(self) -> bool:
        """Whether an utterance has ended. Act only on these."""
        return self.kind == "final"

    @property
    def text(self) -> str:
        return self._said.text

    @property
    def confidence(self) -> float:
        return self._said.confidence

    @property
    def words(self) -> tuple[Word, ...]:
        return self._said.words

    @property
    def calibrated(self) -> bool:
        return self._said.calibrated

    @property
    def reason(self) -> Reason | None:
        return self._said.reason

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        return self._said.alternatives

    @property
    def suggestion(self) -> str | None:
        return self._said.suggestion

    @property
    def diagnostics(self) -> Diagnostics:
        return self._said.diagnostics

    @property
    def utterances(self) -> tuple["Update", ...]:
        return self._said.utterances

    @property
    def events(self) -> tuple["Update", ...]:
        return self._said.events

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return self._said.to_dict() | {
            name: getattr(self, name) for name in ("kind", "start", "end", "message")
        }

    @property
    def _said(self) -> Transcript:
        return self.transcript or Transcript()


def respelled(result: Transcript, hotwords: Hotwords) -> Transcript:
    """Each hotword becomes one word, as the user wrote it. A phrase is already as they wrote it."""
    words, plain = result.words, [word.word for word in result.words]
    if result.text != " ".join(plain):
        return result
    merged = tuple(
        Word(text, words[first].start, words[end - 1].end, min(word.confidence for word in words[first:end]))
        for first, end, text in hotwords.runs_in(plain)
    )
    return replace(result, text=" ".join(word.word for word in merged), words=merged)


def for_display(update: Transcript | Update) -> Transcript:
    """Free text in sentence case."""
    result = (update.transcript or Transcript()) if isinstance(update, Update) else update
    if not (result.free and result.words):
        return result
    words = tuple(
        replace(one, word=one.word.capitalize())
        if one.word.islower() and (not index or one.word.partition("'")[0] == "i")
        else one
        for index, one in enumerate(result.words)
    )
    return replace(result, text=" ".join(word.word for word in words), words=words)


def joined(updates: Sequence[Update], calibrated: bool) -> Transcript:
    utterances = tuple(update for update in updates if update.final)
    events = tuple(update for update in updates if update.transcript is None)
    said = [one for one in utterances if one.text]
    if len(said) < 2:
        asked = sorted(
            (one for one in utterances if one.suggestion), key=lambda one: one.diagnostics.probability
        )
        main = max(said or asked[-1:] or utterances, key=lambda one: one.end - one.start, default=None)
        whole = (main and main.transcript) or Transcript(calibrated=calibrated, reason="no speech")
        return replace(whole, utterances=utterances, events=events)
    return Transcript(
        text=" ".join(one.text for one in said),
        confidence=prod(one.confidence for one in said),
        words=tuple(word for one in said for word in one.words),
        calibrated=all(one.calibrated for one in said),
        free=all(one.transcript and one.transcript.free for one in said),
        diagnostics=min((one.diagnostics for one in said), key=lambda one: one.probability),
        utterances=utterances,
        events=events,
    )


_REASONS = {
    "still": "the lips do not move",
    "no speech": "no speech is seen",
    "no match": "the lips match nothing that may be said",
    "unfinished": "the sentence was not finished",
    "interrupted": "the mouth went out of sight",
}


def why_empty(result: Transcript | Update) -> str:
    nearest = f" (the nearest is {result.alternatives[0].text!r})" if result.alternatives else ""
    return _REASONS[result.reason or "no speech"] + nearest

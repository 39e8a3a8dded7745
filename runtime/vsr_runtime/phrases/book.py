"""A user's phrases and their takes, and the prompt that holds them. It runs no network."""

import datetime
from collections.abc import Container, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from vsr_runtime.errors import LabelError, PromptError
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.prompt_file import USUAL_BYTES, Prompt
from vsr_runtime.formats.takes import OTHER, Sample, TakeRecord
from vsr_runtime.limits import MAX_PHRASE_CHARACTERS, MAX_PHRASES
from vsr_runtime.phrases.projection import PROJECTION_BYTES
from vsr_runtime.phrases.pruning import surplus
from vsr_runtime.phrases.take_set import Exemplar, TakeSet, exemplars_of
from vsr_runtime.text.normalisation import phrase_key, spoken_words


@dataclass(frozen=True)
class Take:
    """One take in a `PhraseBook`."""

    id: str
    text: str | None
    """None is speech that is no command."""
    source: Literal["recording", "correction"]
    date: str | None
    """The day on which it was added, as YYYY-MM-DD. None in a prompt of format version 2."""
    name: str = ""
    """Its video's file name, if it had one."""


class Book:
    def __init__(self, prompt: Prompt) -> None:
        if len(prompt.recorded) < len(prompt.header.phrases) or prompt.templates is not None:
            raise PromptError(
                f"{prompt.source}: these phrases are in format version 1, which is read but cannot be "
                "edited. To upgrade, run `vsr-sdk enroll --video DIR` on their clips, or add them to a new "
                "PhraseBook."
            )
        self._prompt, self.texts = prompt, list(prompt.header.phrases)
        self.exemplars = [_with_id(take) for take in exemplars_of(prompt.takes)]
        self._stored = self.exemplars, prompt.takes
        self._recorded: set[str] = set()
        """The ids of what was recorded since the book was opened, which is never dropped."""
        self.dropped: list[Take] = []
        """What has made room for newer takes since the book was opened."""

    def take_of(self, exemplar: Exemplar) -> Take:
        record = exemplar.record
        text = None if record.phrase == OTHER else self.texts[record.phrase]
        return Take(
            record.id, text, "correction" if record.corrected else "recording", record.date, record.name
        )

    def add(
        self, text: str | None, samples: Sequence[tuple[str, Sample]], corrected: bool = False
    ) -> list[str]:
        """Each sample with a name to show. None is no command. Returns the takes' ids."""
        today = datetime.date.today().isoformat()
        records = [
            TakeRecord(OTHER, sample.duration, name, corrected, date=today) for name, sample in samples
        ]
        return self._add(text, list(map(Exemplar, records, [sample.frames for _, sample in samples])))

    def carry_over(self, earlier: Prompt) -> None:
        """Adds what an earlier prompt of the same network learned in use.

        Corrections of a recorded phrase that this book lacks stay behind with it.
        """
        assert earlier.network == self._prompt.network
        old = Book(earlier)
        carried = [take for take in old.exemplars if take.record.is_learned]
        self.restore(earlier, {take.record.id for take in carried} - self.left_behind(earlier))

    def left_behind(self, earlier: Prompt) -> set[str]:
        """The ids of an earlier prompt's corrections that `carry_over` would not bring."""
        old = Book(earlier).exemplars
        recorded = earlier.recorded.keys() - earlier.only_corrected
        absent = {phrase for phrase in recorded if self._find(earlier.header.phrases[phrase]) is None}
        return {take.record.id for take in old if take.record.corrected and take.record.phrase in absent}

    def restore(self, earlier: Prompt, ids: Set[str]) -> None:
        old = Book(earlier)
        for phrase, text in [(OTHER, None), *enumerate(old.texts)]:
            own = [take for take in old.exemplars if take.record.phrase == phrase and take.record.id in ids]
            for corrected in (False, True):
                self._add(text, [take for take in own if take.record.corrected == corrected])

    def require_room_for(self, text: str) -> None:
        if self._find(text) is None and len(self.texts) >= MAX_PHRASES:
            raise LabelError(f"a book holds up to {MAX_PHRASES} phrases. Remove one, or start another book.")

    def remove(self, text: str) -> None:
        gone = self._place_of(text)
        self._keep([take for take in self.exemplars if take.record.phrase != gone])

    def remove_take(self, id: str) -> None:
        if all(take.record.id != id for take in self.exemplars):
            raise LabelError(f"there is no take {id!r}. `book.takes` and `vsr-sdk phrases takes` list them.")
        self._keep([take for take in self.exemplars if take.record.id != id])

    def remove_learned(self) -> None:
        self._keep([take for take in self.exemplars if not take.record.is_learned])

    def rename(self, text: str, new_text: str) -> None:
        phrase = self._place_of(text)
        if (taken := self._find(new_text)) not in (None, phrase):
            raise LabelError(
                f"{new_text!r} is already the phrase {self.texts[taken or 0]!r}. Remove that one first."
            )
        self.texts[phrase] = new_text.strip()

    def prompt(self, rules: str | None, dictation: bool = False) -> Prompt:
        """`rules` is the grammar that stays beside the phrases, and `dictation` keeps free decoding."""
        fitted, takes = self._stored
        if fitted != self.exemplars or not (takes and takes.index.scores):
            takes = TakeSet(self.exemplars).stored() if self.exemplars else None
            self._stored = self.exemplars, takes
        header = replace(
            self._prompt.header,
            phrases=tuple(self.texts),
            grammar=rules if self.texts else None,
            dictation=dictation and bool(self.texts),
            takes=takes.index if takes else None,
        )
        return replace(self._prompt, header=header, takes=takes)

    def _add(self, text: str | None, takes: Sequence[Exemplar]) -> list[str]:
        if not takes:
            return []
        phrase = OTHER if text is None else self._find(text)
        if phrase is None:
            assert text is not None
            self.require_room_for(text)
            phrase, self.texts = len(self.texts), [*self.texts, text.strip()]
        # A take that is there twice would be scored against itself.
        known = {_identity(take): take for take in self.exemplars if take.record.phrase == phrase}
        ids = {take.record.id for take in self.exemplars}
        new = [known.setdefault(_identity(take), _with_id(_under(take, phrase), ids)) for take in takes]
        # A correction replaces an earlier correction of the same take, and never a recording.
        relabelled = {_identity(take) for take in takes if take.record.corrected}
        kept = [take for take in self.exemplars if take in new or _identity(take) not in relabelled]
        kept = list(dict.fromkeys([*kept, *new]))
        self._recorded.update(take.record.id for take in new if not take.record.corrected)
        header = replace(self._prompt.header, phrases=tuple(self.texts), takes=None)
        fresh = [take for take in kept if take in new or take.record.id in self._recorded]
        dropped = surplus(
            kept,
            fresh,
            all(take.record.corrected for take in new),
            USUAL_BYTES - PROJECTION_BYTES - Prompt(header, self._prompt.tensors).size,
        )
        self.dropped += map(self.take_of, dropped)
        self._keep([take for take in kept if take not in dropped])
        return [take.record.id for take in new]

    def _keep(self, takes: Sequence[Exemplar]) -> None:
        """A phrase goes with its last take."""
        owners = sorted({take.record.phrase for take in takes} - {OTHER})
        places = {OTHER: OTHER} | {owner: place for place, owner in enumerate(owners)}
        self.texts = [self.texts[owner] for owner in owners]
        self.exemplars = [_under(take, places[take.record.phrase]) for take in takes]

    def _find(self, text: str) -> int | None:
        if not (isinstance(text, str) and spoken_words(text) and len(text) <= MAX_PHRASE_CHARACTERS):
            raise LabelError(
                f"a phrase is a text of up to {MAX_PHRASE_CHARACTERS} characters with a word in it, "
                f"not {text!r:.80}."
            )
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise LabelError(f"{text!r} is not valid Unicode. Check the terminal's or the file's encoding.")
        key = phrase_key(text)
        return next((place for place, own in enumerate(self.texts) if phrase_key(own) == key), None)

    def _place_of(self, text: str) -> int:
        if (place := self._find(text)) is None:
            raise LabelError(
                f"there is no phrase {text!r}. The book has: {', '.join(map(repr, self.texts)) or 'none'}."
            )
        return place


def _under(take: Exemplar, phrase: int) -> Exemplar:
    return (
        take if take.record.phrase == phrase else Exemplar(replace(take.record, phrase=phrase), take.frames)
    )


def _identity(take: Exemplar) -> tuple[bytes, bool]:
    return take.frames.tobytes(), take.record.corrected


def _with_id(take: Exemplar, used: Container[str] = ()) -> Exemplar:
    record = take.record
    id = record.id or sha256_of(take.frames.tobytes() + f"{record.phrase} {record.corrected}".encode())[:8]
    while id in used:
        id = sha256_of(id.encode())[:8]
    return Exemplar(replace(record, id=id), take.frames)

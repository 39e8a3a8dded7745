"""A user's phrases and their takes, and the prompt that holds them. It runs no network."""

from collections.abc import Sequence, Set
from dataclasses import replace

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.errors import LabelError, PromptError
from vsr_runtime.formats.prompt_file import USUAL_BYTES, Prompt
from vsr_runtime.formats.takes import OTHER, Sample
from vsr_runtime.limits import MAX_PHRASE_CHARACTERS, MAX_PHRASES
from vsr_runtime.phrases.book_check import BookCheck, HeldOutTake, check_book, held_out_takes
from vsr_runtime.phrases.pruning import pruned
from vsr_runtime.phrases.take_set import PROJECTION_BYTES, Take, TakeSet
from vsr_runtime.text.normalisation import phrase_key, spoken_words


class Book:
    def __init__(self, prompt: Prompt) -> None:
        if len(prompt.recorded) < len(prompt.header.phrases) or prompt.templates is not None:
            raise PromptError(
                f"{prompt.source}: these phrases are in format version 1, which is read but "
                "cannot be edited. "
                "To upgrade, run `vsr-sdk enroll --video DIR` on their clips, or add them to "
                "a new PhraseBook."
            )
        self._prompt, self.texts = prompt, list(prompt.header.phrases)
        self._takes: Sequence[Take] = list(TakeSet.from_stored(prompt.takes).takes) if prompt.takes else []

    def add(self, text: str | None, samples: Sequence[tuple[str, Sample]], corrected: bool = False) -> None:
        """Each sample with a name to show. None is no command."""
        phrase = OTHER if text is None else self._find(text)
        if phrase is None:
            assert text is not None
            self.require_room_for(text)
            phrase, self.texts = len(self.texts), [*self.texts, text.strip()]
        # A take that is there twice would be scored against itself.
        known = {take.frames.tobytes() for take in self._takes if take.record.phrase == phrase}
        new = {sample.frames.tobytes(): Take.of(sample, phrase, name, corrected) for name, sample in samples}
        self._takes = [*self._takes, *(take for frames, take in new.items() if frames not in known)]
        if corrected:
            self._drop_other_labels(new.keys(), phrase)

    def _drop_other_labels(self, takes: Set[bytes], phrase: int) -> None:
        """A take has one label, its latest. A phrase that had no other take goes with it."""
        self._takes = [
            one for one in self._takes if one.record.phrase == phrase or one.frames.tobytes() not in takes
        ]
        owners = {take.record.phrase for take in self._takes}
        for text in [text for place, text in enumerate(self.texts) if place not in owners]:
            self.remove(text)

    def require_room_for(self, text: str) -> None:
        if self._find(text) is None and len(self.texts) >= MAX_PHRASES:
            raise LabelError(f"a book holds up to {MAX_PHRASES} phrases. Remove one, or start another book.")

    def remove(self, text: str) -> None:
        gone = self._place_of(text)
        del self.texts[gone]
        kept = (take for take in self._takes if take.record.phrase != gone and self.texts)
        self._takes = [
            Take(replace(one.record, phrase=one.record.phrase - (one.record.phrase > gone)), one.frames)
            for one in kept
        ]

    def rename(self, text: str, new_text: str) -> None:
        phrase = self._place_of(text)
        if (taken := self._find(new_text)) not in (None, phrase):
            raise LabelError(
                f"{new_text!r} is already the phrase {self.texts[taken or 0]!r}. Remove that one first."
            )
        self.texts[phrase] = new_text.strip()

    def held_out(self, verifier: Verifier) -> list[HeldOutTake]:
        return list(held_out_takes(self._kept(), self.texts, verifier)) if self.texts else []

    def check(self, tried: Sequence[HeldOutTake]) -> BookCheck:
        return check_book(self._takes, self.texts, tried)

    def prompt(self, rules: str | None) -> Prompt:
        """`rules` is the grammar that stays beside the phrases."""
        if self._takes and not self.texts:
            raise PromptError(
                "what is no command is rejected beside a user's own phrases, and this book "
                "has none. Add one first."
            )
        takes = TakeSet(self._kept()).stored() if self.texts else None
        header = replace(
            self._prompt.header,
            phrases=tuple(self.texts),
            grammar=rules if takes else None,
            takes=takes.index if takes else None,
        )
        return replace(self._prompt, header=header, takes=takes)

    def _kept(self) -> Sequence[Take]:
        header = replace(self._prompt.header, phrases=tuple(self.texts), takes=None)
        rest = len(Prompt(header, self._prompt.tensors).to_bytes())
        self._takes = pruned(self._takes, USUAL_BYTES - rest - PROJECTION_BYTES)
        return self._takes

    def _find(self, text: str) -> int | None:
        if not (isinstance(text, str) and spoken_words(text) and len(text) <= MAX_PHRASE_CHARACTERS):
            raise LabelError(
                f"a phrase is a text of up to {MAX_PHRASE_CHARACTERS} characters with a word "
                f"in it, not {text!r:.80}."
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

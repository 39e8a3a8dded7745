"""What the user is asked to say: their own phrases, the engine's sentences, and some talk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from vsr_runtime.errors import LabelError
from vsr_runtime.limits import MAX_PHRASE_CHARACTERS, MAX_PHRASES, MAX_TAKES
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import phrase_key, spoken_words
from vsr_sdk.recording.clip_folder import TakeFile

TALK = ""
"""In place of a text: ordinary talk, which is no command."""


@dataclass(frozen=True)
class Choices:
    """The part of a script that the user edits, and the folder keeps."""

    phrases: tuple[str, ...] = ()
    with_sentences: bool = False
    own_sentences: tuple[str, ...] = ()
    """Those of clips that the folder already held."""
    from_file: tuple[str, ...] = ()
    """The phrase file as last seen, which tells its edits from the page's."""
    yes: str = "Yes"
    no: str = "No"
    """The phrases that answer a suggestion, once they are recorded."""

    def including(self, texts: Sequence[str]) -> "Choices":
        return replace(self, phrases=_distinct([*self.phrases, *texts]))

    def without(self, text: str) -> "Choices":
        return replace(self, phrases=tuple(phrase for phrase in self.phrases if phrase != text))

    def following(self, file: Sequence[str]) -> "Choices":
        """With what has changed in the phrase file since it was last seen."""
        texts = tuple(map(checked_phrase, file))
        kept = [text for text in self.phrases if text in texts or text not in self.from_file]
        phrases = _distinct([*kept, *(text for text in texts if text not in self.from_file)])
        return replace(self, phrases=phrases, from_file=texts)

    def with_phrase(self, text: str, in_place_of: str | None = None) -> "Choices":
        text = checked_phrase(text)
        for other in self.phrases:
            if other != in_place_of and phrase_key(other) == phrase_key(text):
                raise LabelError(f"{other!r} is already a phrase. Choose other words.")
        if in_place_of is None:
            return replace(self, phrases=(*self.phrases, text))
        yes, no, *phrases = (
            text if phrase_key(old) == phrase_key(in_place_of) else old
            for old in (self.yes, self.no, *self.phrases)
        )
        return replace(self, phrases=tuple(phrases), yes=yes, no=no)


@dataclass(frozen=True)
class Line:
    text: str
    kind: Literal["sentence", "phrase", "talk"]
    wanted: int
    takes: tuple[TakeFile, ...]
    learned: int = 0
    """How many takes of it the prompt holds, from clips or from corrections."""


@dataclass(frozen=True)
class Script:
    """What the engine and the command's options fix."""

    sentences: Sequence[str] = ()
    takes_per_phrase: int = 4
    grammar: Grammar | None = None

    def check_size(self, choices: Choices) -> None:
        if len(choices.phrases) > (most := min(MAX_PHRASES, MAX_TAKES // self.takes_per_phrase)):
            raise LabelError(f"a script holds up to {most} phrases. Use fewer.")

    def is_in_grammar(self, text: str) -> bool:
        return self.grammar is not None and self.grammar.accepts(spoken_words(text))

    def lines(
        self, choices: Choices, takes: Sequence[TakeFile], learned: Mapping[str, int]
    ) -> tuple[list[Line], list[TakeFile]]:
        """Each line with its takes, and the takes that belong to no line."""
        groups = dict[tuple[str, ...], list[TakeFile]]()
        known = {phrase_key(text): count for text, count in learned.items()}
        for take in takes:
            if take.text is not None:
                groups.setdefault(phrase_key(take.text), []).append(take)

        def takes_of(text: str) -> tuple[TakeFile, ...]:
            return tuple(groups.pop(phrase_key(text), ()))

        phrases = [
            Line(text, "phrase", self.takes_per_phrase, takes_of(text), known.get(phrase_key(text), 0))
            for text in choices.phrases
        ]
        talk = [Line(TALK, "talk", 1, takes_of(TALK))] if phrases else []
        texts = [*self.sentences, *choices.own_sentences] if choices.with_sentences else []
        counts, own = Counter(map(phrase_key, texts)), set(map(phrase_key, choices.phrases))
        sentences = [
            Line(text, "sentence", counts[key], takes_of(text))
            for text in _distinct(texts)
            if (key := phrase_key(text)) not in own
        ]
        strays = [take for take in takes if take.text is None or phrase_key(take.text) in groups]
        return [*sentences, *phrases, *talk], strays


def checked_phrase(text: str) -> str:
    text = " ".join(text.split())
    if not spoken_words(text) or len(text) > MAX_PHRASE_CHARACTERS:
        raise LabelError(f"a phrase needs a word, and has up to {MAX_PHRASE_CHARACTERS} characters.")
    if any(character < " " or "\ud800" <= character <= "\udfff" for character in text):
        raise LabelError(f"{text!r} holds a character that is not text. Type it again.")
    return text


def _distinct(texts: Sequence[str]) -> tuple[str, ...]:
    first: dict[tuple[str, ...], str] = {}
    for text in texts:
        first.setdefault(phrase_key(text), text)
    return tuple(first.values())

"""The prompt that an enrolment is written over, whose corrections and other speech must not be lost."""

import os
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.errors import EnrolmentError, PromptError
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.prompt_file import Prompt, load_prompt
from vsr_runtime.formats.takes import Sample
from vsr_runtime.phrases.book import Book
from vsr_runtime.phrases.matcher import PhraseMatcher
from vsr_runtime.phrases.take_set import Exemplar, TakeSet, exemplars_of
from vsr_runtime.text.normalisation import phrase_key

_ELSEWHERE = "another file, or add --drop-corrections."


@dataclass(frozen=True)
class ReplacedPrompt:
    digest: str = "no file"
    """What must still be there when the new prompt is written."""
    prompt: Prompt | None = None
    """None unless it holds something to keep."""

    @classmethod
    def at(cls, out: Path, resumed: Prompt | None) -> "ReplacedPrompt":
        if not out.is_file():
            return cls()
        with suppress(PromptError):
            is_resumed = resumed is not None and Path(resumed.source).resolve() == out.resolve()
            prompt = resumed if resumed and is_resumed else load_prompt(out)
            return cls(str(prompt.digest), prompt if prompt.learned else None)
        return cls(sha256_of(out)) if os.access(out, os.R_OK) else cls()

    def require_no_loss(self, start: Prompt, tunes: bool, other_speech: Set[str]) -> None:
        """Takes are features of one network. `other_speech` names the clips that are learned anew."""
        if self.prompt is None or (not tunes and self.prompt.network == start.network):
            return
        records = [take.record for take in _learned_takes(self.prompt)]
        if lost := sum(one.corrected or one.name not in other_speech for one in records):
            cause = "new tuning" if tunes else "a prompt without its tensors and backbone"
            advice = "" if tunes else " To keep them, add to it with --resume."
            raise EnrolmentError(
                f"{_holds(self.prompt, lost)}, which {cause} cannot use. Write to {_ELSEWHERE}{advice}"
            )

    def carry_into(self, book: Book, verifier: Verifier, is_same_person: bool) -> str:
        """Returns a note. Another person's corrections would give wrong commands, and show their words."""
        assert self.prompt is not None
        learned = _learned_takes(self.prompt)
        if not (is_same_person or _recognises(self.prompt, book, verifier)):
            raise EnrolmentError(
                f"{_holds(self.prompt, len(learned))}, and these clips may not be the same person's. "
                f"If they are, add --keep-corrections. If not, write to {_ELSEWHERE}"
            )
        if lost := len(book.left_behind(self.prompt)):
            raise EnrolmentError(
                f"nothing was written, as {self.prompt.source} holds {lost} corrections of phrases that "
                f"these clips lack. Add clips of those phrases, or write to {_ELSEWHERE}"
            )
        book.carry_over(self.prompt)
        held = {take.frames.tobytes() for take in book.exemplars}
        kept = sum(take.frames.tobytes() in held for take in learned)
        rest = " The rest did not fit." * (kept < len(learned))
        return f"Kept {kept} of the {len(learned)} earlier corrections and takes of other speech.{rest}"


def without_learned(prompt: Prompt) -> Prompt:
    book = Book(prompt)
    book.remove_learned()
    return book.prompt(prompt.header.grammar, prompt.header.dictation)


def _learned_takes(prompt: Prompt) -> list[Exemplar]:
    return [one for one in exemplars_of(prompt.takes) if one.record.is_learned]


def _holds(prompt: Prompt, count: int) -> str:
    return f"nothing was written, as {prompt.source} holds {count} corrections and takes of other speech"


def _recognises(earlier: Prompt, book: Book, verifier: Verifier) -> bool:
    """A prompt holds no face. One person shows in a shared take, or in two thirds of new takes accepted."""
    old = exemplars_of(earlier.takes)
    if {take.frames.tobytes() for take in old} & {take.frames.tobytes() for take in book.exemplars}:
        return True
    phrases = {phrase_key(text): text for text in earlier.header.phrases}
    matcher = PhraseMatcher(TakeSet(old, earlier.takes), earlier.recorded)
    accepted = []
    for take in book.exemplars:
        if text := phrases.get(phrase_key(book.take_of(take).text or "")):
            verdict = verifier.verdict(matcher.hypotheses(Sample(take.frames, take.record.duration, "")))
            accepted.append(verdict.hypothesis.text == text and verifier.accepts(verdict.chance))
    return 3 * sum(accepted) >= 2 * len(accepted) > 0

"""A folder's script and takes, and every edit of them. Each edit can be undone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import phrase_key, spoken_words
from vsr_runtime.text.text_file import read_text
from vsr_sdk.recording.clip_folder import ClipFolder, Take
from vsr_sdk.recording.label_table import LabelTable
from vsr_sdk.recording.script import Choices, Line, Script

_CHOICES = TypeAdapter(Choices)


@dataclass(frozen=True)
class Edit:
    name: str
    undo: Callable[[], None]


class Project:
    def __init__(
        self, folder: Path, sentences: Sequence[str], takes_per_phrase: int, rules: str | None
    ) -> None:
        self.folder, self._file = ClipFolder(folder), folder / "script.json"
        self.grammar = Grammar(rules) if rules else None
        self.script = Script(sentences, takes_per_phrase, self._stored())
        self.history: list[Edit] = []

    def lines(self) -> tuple[list[Line], list[Take]]:
        return self.script.lines(self.folder.takes())

    def line(self, text: str) -> Line:
        for line in self.lines()[0]:
            if line.text == text:
                return line
        raise LabelError(f"{text!r} is not in the script. Choose another line.")

    def follow_file(self, phrases: Sequence[str]) -> None:
        self._choose(self._for_phrases(self.script.choices.following(phrases)))
        table = LabelTable(self.folder.path)
        respelled = {
            take: line.text for line in self.lines()[0] if line.kind == "phrase" for take in line.takes
        }
        self.folder.relabel(
            {
                take: text
                for take, text in respelled.items()
                if take.text != text and table.can_edit(take.name)
            }
        )

    def add_phrase(self, text: str) -> None:
        self._edit("the new phrase", self._for_phrases(self.script.choices.with_phrase(text)))

    def rename_phrase(self, text: str, new_text: str) -> None:
        line, choices = self._phrase(text), self.script.choices
        renamed = choices.with_phrase(new_text, in_place_of=text)
        spelling = renamed.phrases[choices.phrases.index(text)]
        self._edit("the renaming", renamed, relabelled=dict.fromkeys(line.takes, spelling))

    def delete_phrase(self, text: str) -> None:
        choices = self.script.choices
        others = tuple(phrase for phrase in choices.phrases if phrase != text)
        self._edit("deleting the phrase", replace(choices, phrases=others), removed=self._phrase(text).takes)

    def use_sentences(self, wanted: bool) -> None:
        self._edit("the choice of sentences", replace(self.script.choices, with_sentences=wanted))

    def adopt(self, names: list[str]) -> None:
        """Puts the texts of these clips in the script."""
        choices = self.script.choices
        texts = {phrase_key(one.text): one.text for one in self.lines()[1] if one.name in names and one.text}
        for text in texts.values():
            if choices.with_sentences and (not self.grammar or self.grammar.accepts(spoken_words(text))):
                choices = replace(choices, own_sentences=(*choices.own_sentences, text))
            else:
                choices = choices.with_phrase(text)
        self._edit("adding to the script", self._for_phrases(choices))

    def relabel(self, names: list[str], text: str) -> None:
        takes = (take for take in self.lines()[1] if take.name in names and take.text != "")
        self._edit("the new label", relabelled=dict.fromkeys(takes, self._phrase(text).text))

    def delete_take(self, name: str) -> None:
        self._edit("deleting the take", removed=[self.folder.take(name)])

    def save_take(self, text: str, video: Path, replaces: str | None = None) -> Take:
        earlier = [take for take in self.line(text).takes if take.name == replaces]
        added = self.folder.add(text, video)
        self._edit("the retake" if earlier else "the last take", added=added, removed=earlier)
        return added

    def undo(self) -> None:
        if self.history:
            self.history.pop().undo()

    def _edit(
        self,
        name: str,
        choices: Choices | None = None,
        added: Take | None = None,
        removed: Sequence[Take] = (),
        relabelled: Mapping[Take, str] | None = None,
    ) -> None:
        before, folder = self.script.choices, self.folder
        folder.relabel(relabelled or {})
        self._choose(choices or before)
        restores = [folder.remove(take) for take in removed]

        def undo() -> None:
            self._choose(before)
            present = {take.name: take for take in folder.takes()}
            folder.relabel({take: take.text for take in relabelled or () if take.name in present})
            for restore in restores:
                restore()
            if added and added.name in present:
                folder.remove(present[added.name])

        self.history.append(Edit(name, undo))

    def _phrase(self, text: str) -> Line:
        if (line := self.line(text)).kind != "phrase":
            raise LabelError(f"{text!r} is not one of your phrases. Choose one that is.")
        return line

    def _for_phrases(self, choices: Choices) -> Choices:
        """The first phrases take the place of the sentences, unless some of those are recorded."""
        if self.script.choices.phrases or not choices.phrases:
            return choices
        lines, _ = replace(self.script, choices=choices).lines(self.folder.takes())
        return replace(choices, with_sentences=any(one.takes for one in lines if one.kind == "sentence"))

    def _choose(self, choices: Choices) -> None:
        script = replace(self.script, choices=choices)
        write_file(self._file, _CHOICES.dump_json(choices, indent=2))
        self.script = script

    def _stored(self) -> Choices:
        if not self._file.exists():
            return Choices()
        try:
            return _CHOICES.validate_json(read_text(self._file, LabelError))
        except ValidationError as error:
            raise LabelError(
                f"{self._file}: this is not a recording script. Move it away: the clips will stay."
            ) from error

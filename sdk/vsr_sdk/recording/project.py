"""A user's script, takes and prompt, and every edit of them. Each edit can be undone and redone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from vsr_runtime.decoding.transcript import Update
from vsr_runtime.errors import LabelError, PromptError
from vsr_runtime.text.normalisation import phrase_key
from vsr_runtime.vision.lip_clip import LipClip
from vsr_sdk.recording.clip_folder import ClipFolder, TakeFile
from vsr_sdk.recording.history import History, Step
from vsr_sdk.recording.json_file import JsonFile
from vsr_sdk.recording.label_table import LabelTable
from vsr_sdk.recording.script import Choices, Line, Script
from vsr_sdk.recording.user_prompt import UserPrompt

SCRIPT_FILE = "script.json"


class Project:
    def __init__(self, folder: Path, script: Script, prompt: UserPrompt) -> None:
        self.folder, self.script, self.prompt, self.history = ClipFolder(folder), script, prompt, History()
        self._file = JsonFile(folder / SCRIPT_FILE, Choices)
        self._choices = self._file.read() or Choices(with_sentences=self.has_sentence_clips(Choices()))

    @property
    def choices(self) -> Choices:
        """With the phrases that reached the prompt in another way, such as a correction."""
        prompt = self.prompt.current()
        own = [text for text in prompt.takes if not (prompt.is_tuned and self.script.is_in_grammar(text))]
        return self._choices.including(own)

    def lines(self) -> tuple[list[Line], list[TakeFile]]:
        return self.script.lines(self.choices, self.folder.takes(), self.prompt.current().takes)

    def line(self, text: str) -> Line:
        for line in self.lines()[0]:
            if phrase_key(line.text) == phrase_key(text):
                return line
        raise LabelError(f"{text!r} is not in the script. Choose another line.")

    def has_sentence_clips(self, choices: Choices) -> bool:
        """Whether or not the sentences are in the script."""
        lines, _ = self.script.lines(replace(choices, with_sentences=True), self.folder.takes(), {})
        return any(line.takes for line in lines if line.kind == "sentence")

    def follow_file(self, phrases: Sequence[str]) -> None:
        """Applies what has changed in the phrase file since the last start."""
        before = self.choices
        self._choose(after := before.following(phrases))
        spellings = {phrase_key(text): text for text in after.phrases}
        if changed := [
            text for text in self.prompt.current().takes if text in {*before.phrases} - {*after.phrases}
        ]:
            self.prompt.keep_a_copy()  # no Undo outlives the command, and the file may be the wrong one
        for text in changed:
            spelling = spellings.get(phrase_key(text))
            with suppress(PromptError):  # the phrase is still read then, so the script goes on showing it
                self.prompt.rename(text, spelling) if spelling else self.prompt.remove(text)
        table = LabelTable(self.folder.path)
        texts = {take: line.text for line in self.lines()[0] if line.kind == "phrase" for take in line.takes}
        self.folder.relabel(
            {take: text for take, text in texts.items() if take.text != text and table.can_edit(take.name)}
        )

    def add_phrase(self, text: str) -> None:
        self.history.do("the new phrase", partial(self._choose, self.choices.with_phrase(text)))

    def add_answers(self) -> None:
        """Adds the "yes" and the "no" that answer a suggestion."""
        choices = self.choices.including([self.choices.yes, self.choices.no])
        self.history.do("the new phrases", partial(self._choose, choices))

    def rename_phrase(self, text: str, new_text: str) -> None:
        line, choices = self._phrase(text), self.choices
        renamed = choices.with_phrase(new_text, in_place_of=line.text)
        spelling = renamed.phrases[choices.phrases.index(line.text)]
        self.history.do(
            "the renaming",
            partial(self.folder.relabel, dict.fromkeys(line.takes, spelling)),
            partial(self.prompt.rename, line.text, spelling),
            partial(self._choose, renamed),
        )

    def remove_phrase(self, text: str) -> None:
        line = self._phrase(text)
        self.history.do(
            "deleting the phrase",
            partial(self.prompt.remove, line.text),
            partial(self._choose, self.choices.without(line.text)),
            *(partial(self.folder.remove, take) for take in line.takes),
        )

    def use_sentences(self, wanted: bool) -> None:
        choices = replace(self._choices, with_sentences=wanted)
        self.history.do("the choice of sentences", partial(self._choose, choices))

    def adopt(self, names: list[str]) -> None:
        """Puts the texts of these clips in the script."""
        choices, script = self.choices, self.script
        texts = {phrase_key(one.text): one.text for one in self.lines()[1] if one.name in names and one.text}
        for text in texts.values():
            if script.is_in_grammar(text) if script.grammar else choices.with_sentences:
                choices = replace(choices, with_sentences=True, own_sentences=(*choices.own_sentences, text))
            else:
                choices = choices.with_phrase(text)
        self.history.do("adding to the script", partial(self._choose, choices))

    def relabel(self, names: list[str], text: str) -> None:
        takes = (take for take in self.lines()[1] if take.name in names and take.text != "")
        texts = dict.fromkeys(takes, self._phrase(text).text)
        self.history.do("the new label", partial(self.folder.relabel, texts))

    def remove_clip(self, name: str) -> None:
        self.history.do("deleting the take", partial(self.folder.remove, self.folder.take(name)))

    def save_take(self, text: str, video: Path, replaces: str | None = None) -> TakeFile:
        line = self.line(text)
        earlier = [take for take in line.takes if take.name == replaces]
        added = self.folder.add(line.text, video)
        self._file.write(self._choices)  # the folder may be new, or have been deleted
        self.history.do(
            "the retake" if earlier else "the last take",
            lambda: partial(self.folder.remove, added),
            *(partial(self.folder.remove, take) for take in earlier),
        )
        return added

    def learn(self, text: str, lips: LipClip) -> None:
        """A take that goes straight into the prompt, with no video."""
        self.history.do("the last take", partial(self.prompt.add, text, lips))

    def correct(self, final: Update, text: str | None) -> None:
        self.history.do("the correction", partial(self.prompt.correct, final, text))

    def remove_take(self, id: str) -> None:
        self.history.do("removing the take", partial(self.prompt.remove_take, id))

    def undo(self) -> None:
        self.history.undo()

    def redo(self) -> None:
        self.history.redo()

    def _phrase(self, text: str) -> Line:
        if (line := self.line(text)).kind != "phrase":
            raise LabelError(f"{text!r} is not one of your phrases. Choose one that is.")
        return line

    def _choose(self, choices: Choices) -> Step:
        if len(choices.phrases) > len(self.choices.phrases):
            self.script.check_size(choices)
        self._file.write(choices)
        before, self._choices = self._choices, choices
        return partial(self._choose, before)

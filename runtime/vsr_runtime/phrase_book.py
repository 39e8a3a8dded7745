"""A user's own commands, learned on the device."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.decoding.verifier import SENSITIVITY, Verifier
from vsr_runtime.errors import LabelError, PromptError, VideoError
from vsr_runtime.formats.prompt_file import Prompt
from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.engine import Engines
from vsr_runtime.limits import MAX_TAKES
from vsr_runtime.phrases.book import Book
from vsr_runtime.phrases.book_check import BookCheck
from vsr_runtime.recognizer import PromptSource, open_prompt
from vsr_runtime.streaming.takes import sample_of_take, samples_of_others
from vsr_runtime.user import User
from vsr_runtime.vision.extract import lips_of, naming
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import LipClip


class PhraseBook:
    """A user's own commands, in any language. It needs no PyTorch, and keeps no picture.

    Read with `Recognizer(prompt=book.to_bytes())`, or with the saved file. A call that raises changes
    nothing.

    Args:
        prompt: A prompt to edit, as a path or bytes. Its tuned tensors and its other settings stay.
        engine: As for `Recognizer`.
        backend: As for `Recognizer`.

    Raises:
        PromptError, EngineError, BackendError
    """

    def __init__(
        self,
        prompt: PromptSource = None,
        engine: str | os.PathLike[str] | None = None,
        *,
        backend: str = "auto",
    ) -> None:
        loaded = open_prompt(prompt)
        self._user = user = User(Engines(engine, backend).of(loaded), loaded)
        self._book = Book(user.prompt)
        user.require_features()
        header = user.prompt.header
        # A prompt that was tuned on the engine's grammar goes on reading it.
        self._rules = header.grammar if header.phrases or not header.tensors else user.engine.manifest.grammar

    @property
    def phrases(self) -> tuple[str, ...]:
        """As they were written, in the order in which they were added."""
        return tuple(self._book.texts)

    def add(self, text: str, takes: Iterable[Any], **options: Any) -> None:
        """Adds a phrase, or more takes of it. Three to five takes are best.

        Args:
            text: Any text, in any script. Case and punctuation do not make it another phrase.
            takes: A list of anything that `Recognizer.read` takes, each with the phrase said once.
            options: Those of `Recognizer.read`, such as `fps`, for every take.

        Raises:
            LabelError, VideoError, NoFaceError, UnreadableMouthError
        """
        self._book.require_room_for(text)
        samples = []
        for take in _listed(takes):
            lips = self._lips(take, options)
            with naming(take):
                samples.append((_name(take), sample_of_take(lips, self._user.encode, self._user.network)))
        self._book.add(text, samples)

    def add_other(self, takes: Iterable[Any], **options: Any) -> None:
        """Adds things that are no command: this person's talk, chewing and yawns, in takes of up to a
        minute."""
        encode, network = self._user.encode, self._user.network
        clips = ((_name(take), self._lips(take, options)) for take in _listed(takes))
        self._book.add(
            None, [(name, one) for name, lips in clips for one in samples_of_others(lips, encode, network)]
        )

    def remove(self, text: str) -> None:
        """Removes a phrase with its takes."""
        self._book.remove(text)

    def rename(self, text: str, new_text: str) -> None:
        """Changes the text that a phrase's takes are read as."""
        self._book.rename(text, new_text)

    def correct(self, result: Transcript | Update, text: str | None) -> None:
        """Learns from a reading that was wrong or rejected.

        Args:
            result: What `read` returned, or a stream's final, from a reader with this user's prompt.
            text: What was said. None says that it was no command.

        Raises:
            LabelError, PromptError
        """
        self._book.add(text, [("", self._sample_in(result))], corrected=True)

    def check(self, sensitivity: float = SENSITIVITY) -> BookCheck:
        """Scores each take against a book without it, and says what to record or reword."""
        return self._book.check(self._book.held_out(Verifier(self._user.calibrations, sensitivity)))

    def to_bytes(self) -> bytes:
        """The prompt file's contents."""
        return self._prompt().to_bytes()

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Writes the prompt file, whole or not at all. Raises `OutputError` if it exists, unless `force`."""
        self._prompt().save(Path(path), force)

    def _prompt(self) -> Prompt:
        # Without a phrase, it would fall back to the engine's grammar, which this user never chose.
        if not self._book.texts and not (self._rules and self._user.prompt.tensors):
            raise PromptError("the book has no phrase. Add one before you save it.")
        return self._book.prompt(self._rules)

    def _lips(self, take: Any, options: dict[str, Any]) -> LipClip:
        return lips_of(take, self._user.engine.manifest.crop, FrameOptions(**options))

    def _sample_in(self, result: Transcript | Update) -> Sample:
        transcript = result.transcript if isinstance(result, Update) else result
        if not isinstance(transcript, Transcript):
            raise LabelError("correct takes what `read` returned, or a stream's final.")
        if sum(one.reason != "no speech" for one in transcript.utterances) > 1:
            raise LabelError("this result holds several utterances. Correct one of `result.utterances`.")
        if transcript.sample is None:
            raise LabelError(
                "this result holds no whole utterance to learn from. Say it again, or add a take."
            )
        if transcript.sample.network != self._user.network:
            raise PromptError(
                "this result was read with another engine or other tuned tensors than the book's."
            )
        return transcript.sample


def _listed(takes: Iterable[Any]) -> list[Any]:
    """One take where a list was due is taken as such, unless it is a list of frames, which could be
    either."""
    if isinstance(takes, str | os.PathLike | LipClip) or (
        isinstance(takes, np.ndarray) and _is_one_video(takes)
    ):
        return [takes]
    if not isinstance(takes, Iterable) or not 0 < len(listed := list(takes)) <= MAX_TAKES:
        raise VideoError(f"takes must be a list of 1 to {MAX_TAKES} videos, arrays of frames or LipClips.")
    return listed


def _is_one_video(array: np.ndarray) -> bool:
    return array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4)


def _name(take: Any) -> str:
    return Path(take).name.encode(errors="replace").decode() if isinstance(take, str | os.PathLike) else ""

"""A user's own commands, learned on the device."""

import os
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.decoding.verifier import SENSITIVITY, Verifier
from vsr_runtime.errors import LabelError, PromptError, VideoError
from vsr_runtime.formats.atomic import locked
from vsr_runtime.formats.prompt_file import Prompt
from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.engine import Engines
from vsr_runtime.limits import MAX_TAKES
from vsr_runtime.phrases.book import Book, Take
from vsr_runtime.phrases.book_check import BookCheck, check_book, held_out_takes
from vsr_runtime.recognizer import PromptSource, Recognizer, open_prompt
from vsr_runtime.streaming.takes import sample_of_take, samples_of_others
from vsr_runtime.user import User
from vsr_runtime.vision.extract import lips_of, naming
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import LipClip

PathLike = str | os.PathLike[str]


class PhraseBook:
    """A user's own commands, in any language. It needs no PyTorch, and keeps no picture.

    Read with `Recognizer(prompt=book.to_bytes())`, or with the saved file. A call that raises changes
    nothing.

    Args:
        prompt: A prompt to edit, as a path or bytes. Its tuned tensors and its other settings stay.
        engine: As for `Recognizer`, or a `Recognizer`, whose running engine and backend the book then shares.
        backend: As for `Recognizer`.

    Raises:
        PromptError, EngineError, BackendError
    """

    def __init__(
        self,
        prompt: PromptSource = None,
        engine: PathLike | Recognizer | None = None,
        *,
        backend: str = "auto",
    ) -> None:
        loaded = open_prompt(prompt)
        engines = engine._engines if isinstance(engine, Recognizer) else Engines(engine, backend)
        self._user = user = User(engines.of(loaded), loaded)
        self._book = Book(user.prompt)
        user.require_features()
        self._versions = (
            {Path(prompt).resolve(): user.prompt.digest} if isinstance(prompt, str | os.PathLike) else {}
        )
        self._reads_more = user.prompt.header.reads_sentences

    @classmethod
    @contextmanager
    def editing(
        cls, path: PathLike, engine: PathLike | Recognizer | None = None, *, backend: str = "auto"
    ) -> Iterator["PhraseBook"]:
        """Opens or starts the book at `path` for a `with` block, and saves it unless the block raises.

        Other editors of that file wait their turn, so every edit is kept.
        """
        with locked(Path(path), "edit"):
            exists = Path(path).exists()
            yield (book := cls(path if exists else None, engine, backend=backend))
            book.save(path, force=exists)

    @property
    def phrases(self) -> tuple[str, ...]:
        """As they were written, in the order in which they were added."""
        return tuple(self._book.texts)

    @property
    def takes(self) -> tuple[Take, ...]:
        """Oldest first, with corrections and other speech."""
        return tuple(map(self._book.take_of, self._book.exemplars))

    @property
    def dropped(self) -> tuple[Take, ...]:
        """The takes that have made room for newer ones since this book was opened."""
        return tuple(self._book.dropped)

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
        self._book.add(text, self._samples(takes, options, is_command=True))
        self._reads_more = bool(self._reads_more)

    def add_other(self, takes: Iterable[Any], **options: Any) -> None:
        """Adds this person's talk, chewing and yawns, in takes of up to a minute. It raises as `add` does."""
        self._book.add(None, self._samples(takes, options, is_command=False))

    def remove(self, text: str) -> None:
        """Removes a phrase with its takes."""
        self._book.remove(text)

    def remove_take(self, id: str) -> None:
        """Undoes one take or correction. A phrase goes with its last take."""
        self._book.remove_take(id)

    def restore(self, earlier: Prompt, ids: Set[str]) -> None:
        """Internal: puts back takes that this book held before, unless tuning has changed the features."""
        if earlier.network == self._user.network:
            self._book.restore(earlier, ids)

    def rename(self, text: str, new_text: str) -> None:
        """Changes the text that a phrase's takes are read as."""
        self._book.rename(text, new_text)

    def correct(self, result: Transcript | Update, text: str | None) -> str:
        """Learns from a suggestion that was confirmed, or a reading that was wrong. Returns the take's id.

        Args:
            result: What `read` returned, or a stream's final, from a reader with this user's prompt.
            text: What was said. None says that it was no command.

        Raises:
            LabelError, PromptError
        """
        (id,) = self._book.add(text, [("", self._sample_in(result))], corrected=True)
        if self._reads_more is None and text is not None:  # the result came from the engine's own reading
            self._reads_more = True
        return id

    def check(self, sensitivity: float = SENSITIVITY) -> BookCheck:
        """Scores each take against a book without it, and says what to record or reword."""
        return check_book(
            self._book, held_out_takes(self._book, Verifier(self._user.calibrations, sensitivity))
        )

    def to_bytes(self) -> bytes:
        """The prompt file's contents."""
        return self._prompt().to_bytes()

    def save(self, path: PathLike, force: bool = False) -> None:
        """Writes the prompt file, whole or not at all.

        Raises:
            OutputError: It exists and `force` is not given, or it has changed since this book opened it.
        """
        target = Path(path).resolve()
        self._versions[target] = self._prompt().save(Path(path), force, self._versions.get(target))

    def _prompt(self) -> Prompt:
        has_learned = self._book.exemplars or self._user.prompt.takes
        # A prompt without phrases reads the engine's grammar, which a user of own phrases never chose.
        if not self._book.texts and not (self._reads_more or (self._reads_more is None and has_learned)):
            raise PromptError("the book has no phrase. Add one before you save it.")
        rules = self._user.prompt.header.grammar or self._user.engine.manifest.grammar
        return self._book.prompt(rules if self._reads_more else None, bool(self._reads_more and not rules))

    def _samples(
        self, takes: Iterable[Any], options: dict[str, Any], is_command: bool
    ) -> list[tuple[str, Sample]]:
        user, samples = self._user, []
        for take in _listed(takes):
            lips = lips_of(take, user.engine.manifest.crop, FrameOptions(**options))
            with naming(take):
                source = lips, user.encode, user.network
                own = [sample_of_take(*source)] if is_command else samples_of_others(*source)
            samples += [(_name(take), sample) for sample in own]
        return samples

    def _sample_in(self, result: Transcript | Update) -> Sample:
        transcript = result.transcript if isinstance(result, Update) else result
        if not isinstance(transcript, Transcript):
            raise LabelError("correct takes what `read` returned, or a stream's final.")
        spoken = [one for one in transcript.utterances if one.reason != "no speech"]
        if len([one for one in spoken if one.text or one.suggestion] or spoken) > 1:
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

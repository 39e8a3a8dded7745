"""One connection's state: its camera, its user, and how it reads. One thread uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from vsr_runtime.decoding.transcript import Update
from vsr_runtime.errors import PromptError, VsrError
from vsr_sdk.recording.footage import CameraFrame
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.studio import Json
from vsr_sdk.serving.camera import Camera, Reading
from vsr_sdk.serving.finals import Finals
from vsr_sdk.serving.user import Sensitivity, ServedUser
from vsr_sdk.serving.users import Users

_ERASED = "this user has been erased. Choose another."


@dataclass(frozen=True)
class Options:
    phrases: tuple[str, ...] | None = None
    grammar: str | None = None
    sensitivity: Sensitivity | None = None
    """None is the user's own."""
    listening: bool = True
    partials: bool = True
    push_to_talk: bool = False
    preview: bool = False


class Session:
    def __init__(self, users: Users) -> None:
        self.users, self.user, self.options = users, users.default, Options()
        self.outbox: list[Json] = []
        self.finals, self.camera = Finals(), Camera(self._on_update, self.outbox.append)
        self.problem: str | None = None
        """Why there is no reader."""
        self._read_with: object = None

    def push(self, frame: CameraFrame) -> None:
        self.follow_changes()
        self.camera.push(frame)

    def choose(self, user: ServedUser, must_read: bool) -> None:
        """Speech that is open is the earlier user's. Nothing changes if it raises."""
        if (problem := user.prompt.current().problem) and must_read:
            raise PromptError(f"{user.name}: {problem}")
        self.camera.cancel()
        self.camera.end()
        self.user, self.options = user, replace(self.options, phrases=None, grammar=None, sensitivity=None)
        self.follow_changes()

    def configure(self, options: Options) -> None:
        """Nothing changes if it raises."""
        if options.phrases is not None or options.grammar is not None:
            self._reading(options)
        self.options, self.camera.previews = options, options.preview
        self.follow_changes()

    def follow_changes(self) -> None:
        """Of the options, and of the user's prompt and settings, whoever made them."""
        user, had_problem = self.user, self.problem
        self.finals.forget_erased_users()  # earlier users of this connection too
        # An erased user's path may hold the next person's prompt, which is not loaded for them.
        basis = self.options, user, user and not user.is_closed and (user.prompt.recent(), user.settings)
        if basis == self._read_with:
            return
        try:
            reading, self.problem = self._reading(self.options), None
        except VsrError as error:
            reading, self.problem = None, str(error)
        self._read_with = basis
        self.camera.read(reading if self.options.listening else None)
        if user and user.is_closed:
            self.camera.cancel()
        if self.problem and self.problem != had_problem:
            self.outbox.append({"kind": "not listening", "message": self.problem})

    @contextmanager
    def locked(self, user: ServedUser | None = None) -> Iterator[ServedUser]:
        """The connection's user, unless another is given."""
        if (user := user or self.user) is None:
            raise PromptError('there is no user yet. Send {"op": "user", "name": ...} first.')
        with user.lock, self.users.in_use(user):
            if not self.users.holds(user):
                raise PromptError(_ERASED)
            yield user
            user.has_had_folder |= user.folder.exists()

    @contextmanager
    def editing(self, user: ServedUser | None = None) -> Iterator[Project]:
        with self.locked(user) as owner:
            yield owner.studio.editable()

    def _reading(self, options: Options) -> Reading:
        reader, sensitivity = self.users.model.reader, options.sensitivity
        if user := self.user:
            if not self.users.holds(user):
                raise PromptError(_ERASED)
            if (prompt := user.prompt.recent()).reader is None:
                raise PromptError(prompt.problem)
            reader = prompt.reader
            sensitivity = user.settings.sensitivity if sensitivity is None else sensitivity
        reader = reader.with_options(
            phrases=options.phrases, grammar=options.grammar, sensitivity=sensitivity
        )
        reader.check()
        return Reading(reader, options.partials, options.push_to_talk)

    def _on_update(self, update: Update) -> None:
        self.outbox.append(
            update.to_dict() | ({"id": self.finals.add(update, self.user)} if update.final else {})
        )

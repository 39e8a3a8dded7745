"""The users of one server: a folder of them for `serve`, and a single one for `record`."""

import gc
import os
import secrets
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from vsr_runtime.errors import OutputError, PromptError
from vsr_sdk.serving import roster, user_files
from vsr_sdk.serving.user import Model, ServedUser, Settings


class Users(ABC):
    default: ServedUser | None = None
    """Whom a new connection reads."""

    def __init__(self, model: Model, root: Path) -> None:
        self.model, self.root = model, root

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def get(self, name: str) -> ServedUser: ...

    @abstractmethod
    def holds(self, user: ServedUser) -> bool:
        """False once the user has been erased, by this program or another."""

    def in_use(self, user: ServedUser) -> AbstractContextManager[None]:
        """No other program erases the user meanwhile."""
        return nullcontext()

    @abstractmethod
    def sweep(self) -> None:
        """Lets go of erased users, even if no connection asks for them again."""

    @abstractmethod
    def add(self, name: str) -> None: ...

    @abstractmethod
    def erase(self, name: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class UserFolder(Users):
    """A user is `NAME.npz`, a folder `NAME/` that the page recorded, or both."""

    def __init__(self, model: Model, root: Path) -> None:
        super().__init__(model, root)
        self._open: dict[str, ServedUser] = {}
        self._lock, self._has_garbage = threading.Lock(), False
        # Drops the names of users who were deleted by hand while no server ran.
        with suppress(OutputError), roster.editing(root) as tokens:
            self._prune(tokens)

    def names(self) -> list[str]:
        return user_files.user_names(self.root)

    def get(self, name: str) -> ServedUser:
        known = user_files.find_user(self.root, name)
        if (user := self._open.get(known)) and self.holds(user):
            return user
        self._forget(user)  # another thread may not have finished with them
        token = self._token_of(known)
        user = ServedUser(known, self.model, self.root / known, self.root / f"{known}.npz", token)
        with self._lock:
            return self._open.setdefault(known, user)

    def holds(self, user: ServedUser) -> bool:
        if not user.is_closed and self._is_gone(user):
            self._forget(user)
        return not user.is_closed

    def in_use(self, user: ServedUser) -> AbstractContextManager[None]:
        can_be_erased = not user.is_closed and os.access(self.root, os.W_OK)
        return roster.in_use(self.root, user.name) if can_be_erased else nullcontext()

    def sweep(self) -> None:
        for user in list(self._open.values()):
            with suppress(OSError):  # the next sweep tries again
                self.holds(user)
        if self._has_garbage:
            self._has_garbage = False
            gc.collect()  # histories and ended connections are cycles, which an idle process never frees

    def add(self, name: str) -> None:
        user_files.check_new_name(self.root, name)
        self._forget(self._open.get(name))
        ServedUser(name, self.model, self.root / name).remember(Settings())

    def erase(self, name: str) -> None:
        user_files.files_of(self.root, name)
        known = user_files.spelling_of(self.root, name)
        self._forget(self._open.get(known))  # which waits for an edit or an enrolment that is under way
        user_files.erase_user(self.root, name)
        self._forget(self._open.get(known))  # another camera may have chosen them meanwhile

    def close(self) -> None:
        for user in list(self._open.values()):
            self._forget(user)

    def _token_of(self, known: str) -> str | None:
        try:
            with roster.editing(self.root) as tokens:
                tokens.setdefault(known, secrets.token_hex(16))
                self._prune(tokens)
        except OutputError:
            if os.access(self.root, os.W_OK):
                raise
            return roster.read(self.root).get(known)  # a read-only folder is still read from
        return tokens.get(known)

    def _prune(self, tokens: dict[str, str]) -> None:
        for name in [name for name in tokens if not user_files.has_files(self.root, name)]:
            del tokens[name]

    def _is_gone(self, user: ServedUser) -> bool:
        if roster.read(self.root).get(user.name) != user.token:
            return True
        # Deleting by hand leaves the token.
        lost_folder = user.has_had_folder and not user.folder.exists()
        return lost_folder or not user_files.has_files(self.root, user.name)

    def _forget(self, user: ServedUser | None) -> None:
        if user is None:
            return
        user.close()
        with self._lock:
            if self._open.get(user.name) is user:  # the name may be the next person's by now
                del self._open[user.name]
        self._has_garbage = True


class SingleUser(Users):
    default: ServedUser

    def __init__(self, model: Model, root: Path) -> None:
        super().__init__(model, root)
        self.default = ServedUser(root.resolve().name, model, root)

    def names(self) -> list[str]:
        return [self.default.name]

    def get(self, name: str) -> ServedUser:
        if name != self.default.name:
            raise PromptError(f"there is no user {name!r:.80}. For several users, run `vsr-sdk serve`.")
        return self.default

    def holds(self, user: ServedUser) -> bool:
        return not user.is_closed

    def sweep(self) -> None:
        """This user is never erased."""

    def add(self, name: str) -> None:
        raise PromptError("`vsr-sdk record` has one user. For several, run `vsr-sdk serve`.")

    def erase(self, name: str) -> None:
        raise OutputError(
            f"{self.root} may hold other files of yours. To erase this user, delete it yourself."
        )

    def close(self) -> None:
        self.default.close()

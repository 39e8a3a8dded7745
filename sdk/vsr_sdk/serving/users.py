"""The users of one server: a folder of them for `serve`, and a single one for `record`."""

from abc import ABC, abstractmethod
from pathlib import Path

from vsr_runtime.errors import OutputError, PromptError
from vsr_sdk.serving import user_files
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

    def names(self) -> list[str]:
        return user_files.user_names(self.root)

    def get(self, name: str) -> ServedUser:
        known = user_files.find_user(self.root, name)
        if (user := self._open.get(known)) and self.holds(user):
            return user
        user = ServedUser(known, self.model, self.root / known, self.root / f"{known}.npz")
        return self._open.setdefault(known, user)

    def holds(self, user: ServedUser) -> bool:
        # A prompt of the same name may be someone else's by now, who must not inherit the log or the script.
        lost_folder = user.has_had_folder and not user.folder.exists()
        if not user.is_closed and (lost_folder or not user_files.has_files(self.root, user.name)):
            self._forget(user.name)
        return not user.is_closed

    def add(self, name: str) -> None:
        user_files.check_new_name(self.root, name)
        self._forget(name)
        ServedUser(name, self.model, self.root / name).remember(Settings())

    def erase(self, name: str) -> None:
        user_files.files_of(self.root, name)
        self._forget(known := user_files.find_user(self.root, name))
        user_files.erase_user(self.root, name)
        self._forget(known)  # another camera may have chosen them meanwhile

    def close(self) -> None:
        for name in list(self._open):
            self._forget(name)

    def _forget(self, name: str) -> None:
        if user := self._open.pop(name, None):
            user.close()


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

    def add(self, name: str) -> None:
        raise PromptError("`vsr-sdk record` has one user. For several, run `vsr-sdk serve`.")

    def erase(self, name: str) -> None:
        raise OutputError(
            f"{self.root} may hold other files of yours. To erase this user, delete it yourself."
        )

    def close(self) -> None:
        self.default.close()

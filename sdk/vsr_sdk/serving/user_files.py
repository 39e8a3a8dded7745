"""Which files of a users' folder are whose. A name is looked up among them, and is never used as a path."""

import re
import shutil
import unicodedata
from pathlib import Path

from vsr_runtime.errors import OutputError, PromptError
from vsr_runtime.formats.atomic import write_file
from vsr_sdk.recording.project import SCRIPT_FILE
from vsr_sdk.serving.user import LOG_FILE, SETTINGS_FILE

_RECORDS = "|".join(map(re.escape, (SCRIPT_FILE, SETTINGS_FILE, LOG_FILE)))
_RECORDED_BY_THE_PAGE = re.compile(rf"{_RECORDS}|prompt-\d+\.npz|take-\d+\.(mp4|webm)")
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_LONGEST_NAME = 60


def user_names(root: Path) -> list[str]:
    return sorted(name for name in _candidates(root) if is_user(root, name))


def find_user(root: Path, name: str) -> str:
    """The name as the file system spells it."""
    for known in _candidates(root):
        if _composed(known) == _composed(name) and is_user(root, known):
            return known
    raise PromptError(f"there is no user {name!r:.80} in {root}.")


def is_user(root: Path, known: str) -> bool:
    return (root / f"{known}.npz").is_file() or _is_recorded(root / known)


def check_new_name(root: Path, name: str) -> None:
    letters = all(unicodedata.category(one)[0] in "LMN" or one in " -_'" for one in name)
    fits = letters and 0 < len(name) <= _LONGEST_NAME and name[0].isalnum() and name == name.strip()
    if not fits or _WINDOWS_DEVICES.fullmatch(name):
        raise PromptError(
            f"{name!r:.80} cannot be a user's name. "
            f"Use up to {_LONGEST_NAME} letters, digits, spaces, hyphens and underscores."
        )
    if _composed(name).casefold() in (_composed(known).casefold() for known in _candidates(root)):
        raise PromptError(f"{root} already holds {name!r}. Choose another name.")


def files_of(root: Path, name: str) -> list[Path]:
    """Everything of this user. Raises where erasing these would leave some of it behind."""
    known = find_user(root, name)
    paths = [path for path in (root / f"{known}.npz", root / known) if path.exists()]
    if (folder := root / known) in paths and not _is_recorded(folder):
        paths.remove(folder)  # someone else's folder, with the same name
    if link := next((path for path in paths if path.is_symlink()), None):
        raise OutputError(f"{link} is a link to {link.resolve()}. Delete both yourself.")
    return paths


def erase_user(root: Path, name: str) -> list[Path]:
    paths = files_of(root, name)
    try:
        for path in paths:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                write_file(path, b"")  # which also clears any draft that a killed writer left beside it
                path.unlink()
    except OSError as error:
        raise OutputError(f"{error.filename}: cannot erase it ({error.strerror}).") from error
    return paths


def _candidates(root: Path) -> set[str]:
    entries = root.glob("[!.]*")
    return {path.stem if path.suffix == ".npz" and not path.is_dir() else path.name for path in entries}


def _is_recorded(folder: Path) -> bool:
    return any(_RECORDED_BY_THE_PAGE.fullmatch(path.name) for path in folder.glob("*"))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)

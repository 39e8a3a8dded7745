"""Which files of a users' folder are whose. A name is looked up among them, and is never used as a path."""

import json
import re
import shutil
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from vsr_runtime.errors import OutputError, PromptError, VsrError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.limits import MAX_PROMPT_BYTES
from vsr_runtime.text.labels import LABEL_FILES, VIDEO_SUFFIXES
from vsr_sdk.recording.label_table import LabelTable
from vsr_sdk.recording.project import SCRIPT_FILE
from vsr_sdk.recording.script import Choices
from vsr_sdk.serving import roster
from vsr_sdk.serving.address import ADDRESS_FILE, OPENER_FILE
from vsr_sdk.serving.user import LOG_FILE, SETTINGS_FILE, Request, Settings

# The fields of each record. In a script, the answers are optional.
_RECORDS = {
    SCRIPT_FILE: {field.name for field in fields(Choices)} - {"yes", "no"},
    SETTINGS_FILE: {field.name for field in fields(Settings)},
    LOG_FILE: {field.name for field in fields(Request)},
}
_OUR_NAMES = re.compile("|".join([*map(re.escape, _RECORDS), r"prompt-\d+\.npz", r"take-\d+\.(mp4|webm)"]))
_SIDE_FILES = {*LABEL_FILES, ADDRESS_FILE, OPENER_FILE, ".ds_store", "thumbs.db", "desktop.ini"}
_SCORES_AND_DRAFTS = re.compile(r"prompt(-\d+)?\.json|\.[0-9a-f]{12}\.\w+\.partial")
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_LONGEST_NAME = 60
# A zip names each part ahead of its data, so these outlast most damage. No other program has them.
_PROMPT_PARTS = re.compile(rb"(takes|templates)\.(projection|frames)\.npy")


def user_names(root: Path) -> list[str]:
    return sorted(name for name in _candidates(root) if _is_user(root, name))


def find_user(root: Path, name: str) -> str:
    """The name as the file system spells it."""
    spellings = _spellings(_candidates(root), name)
    for known in spellings:
        if _is_user(root, known):
            return known
    for known in spellings:
        if (file := root / f"{known}.npz").is_file():
            load_prompt(file)  # says what is wrong with it
    raise PromptError(f"there is no user {name!r:.80} in {root}.")


def spelling_of(root: Path, name: str) -> str:
    """Of a user to erase, whose files may be damaged, or deleted by hand while a server still holds them."""
    on_disk = [known for known in _spellings(_candidates(root), name) if has_files(root, known)]
    on_disk.sort(key=lambda known: not _is_user(root, known))
    if spellings := on_disk or _spellings(roster.read(root), name):
        return spellings[0]
    raise PromptError(f"nothing was erased, as there is no user {name!r:.80} in {root}.")


def has_files(root: Path, known: str) -> bool:
    """By their names alone, so it is cheap enough for each message."""
    return (root / f"{known}.npz").is_file() or bool(_named_as_ours(root / known))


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
    """Everything of this user. Raises where erasing would leave some behind, or take another's file."""
    if (known := spelling_of(root, name)) not in _candidates(root):
        return []
    file, folder = root / f"{known}.npz", root / known
    # A folder with none of our files is someone else's, with the same name.
    paths = [path for path, held in ((file, file.is_file()), (folder, _named_as_ours(folder))) if held]
    if link := next((path for path in paths if path.is_symlink()), None):
        raise OutputError(f"{link} is a link to {link.resolve()}. Delete both yourself.")
    doubtful = [file] if file in paths and not _is_prompt(file) else []
    if folder in paths:
        doubtful += _strangers_in(folder) if _is_recorded(folder) else _named_as_ours(folder)
    if doubtful:
        raise OutputError(
            f"nothing was erased, as {doubtful[0]} is damaged or another program's, and so counts as "
            "no user's. Delete it yourself if it is theirs, or else move it away. Then erase again."
        )
    return paths


def erase_user(root: Path, name: str) -> list[Path]:
    paths, known = files_of(root, name), spelling_of(root, name)
    try:
        with roster.revoking(root, known):
            # Again, as an edit that it waited for may have made the folder.
            paths = files_of(root, known) if paths else []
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


def _spellings(names: Iterable[str], name: str) -> list[str]:
    return [known for known in names if _composed(known) == _composed(name)]


def _is_user(root: Path, known: str) -> bool:
    return _is_prompt(root / f"{known}.npz") or _is_recorded(root / known)


def _is_recorded(folder: Path) -> bool:
    return any(map(_is_ours, _named_as_ours(folder)))


def _named_as_ours(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _OUR_NAMES.fullmatch(path.name))


def _is_ours(path: Path) -> bool:
    """By its contents, since other programs have a settings.json too."""
    if path.suffix == ".npz":
        return _is_prompt(path)
    with suppress(VsrError, OSError, ValueError, RecursionError):
        if path.name not in _RECORDS:
            return path.name in LabelTable(path.parent).names
        record = json.loads(path.read_bytes())
        if path.name == LOG_FILE:
            record = record[0] if isinstance(record, list) and record else None
        return isinstance(record, dict) and record.keys() - {"yes", "no"} == _RECORDS[path.name]
    return False


def _is_prompt(path: Path) -> bool:
    """A damaged one too, as long as it can be told from another program's arrays."""
    with suppress(VsrError, OSError):
        if path.is_file() and path.stat().st_size <= MAX_PROMPT_BYTES:
            data = path.read_bytes()
            return bool(data.startswith(b"PK") and _PROMPT_PARTS.search(data)) or bool(load_prompt(data))
    return False


def _strangers_in(folder: Path) -> list[Path]:
    """What is neither a clip, a clip's text nor a file that the server keeps."""
    subfolders = [folder / "talk", folder / "removed"]
    entries = {path for parent in (folder, *subfolders) for path in parent.glob("*")}
    clips = {path for path in entries if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()}
    own = {*clips, *(clip.with_suffix(".txt") for clip in clips), *filter(_is_ours, _named_as_ours(folder))}
    own |= {path for path in subfolders if path.is_dir() and not path.is_symlink()}
    return sorted(
        path
        for path in entries - own
        if path.name.lower() not in _SIDE_FILES and not _SCORES_AND_DRAFTS.fullmatch(path.name)
    )


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)

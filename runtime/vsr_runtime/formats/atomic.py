"""Files and folders are written whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from vsr_runtime.errors import OutputError


def check_file_target(path: Path, force: bool) -> None:
    """Call before long work, so that the work is not lost at its end."""
    if path.is_dir():
        raise OutputError(f"{path}: this is a folder. Name a file.")
    if path.exists() and not force:
        raise OutputError(f"{path}: the file exists. Choose another name, or replace it with --force.")
    _check_parent(path)


def check_folder_target(path: Path, own_files: set[str], force: bool) -> None:
    """Even `force` replaces only a folder that holds nothing but `own_files`, which may be patterns."""
    if path.exists():
        if not path.is_dir():
            raise OutputError(f"{path}: this is a file. Name a folder.")
        present = {entry.name for entry in path.iterdir()}
        if foreign := sorted(
            name for name in present if not any(fnmatchcase(name, own) for own in own_files)
        ):
            raise OutputError(
                f"{path}: the folder holds other files, such as {foreign[0]}. Name a new folder."
            )
        if present and not force:
            raise OutputError(f"{path}: the folder exists. Choose another name, or replace it with --force.")
    _check_parent(path)


def write_file(path: Path, data: bytes | Path, force: bool = True) -> None:
    with _draft_of(path) as draft:
        with draft.open("wb") as file:
            with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as source:
                shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        check_file_target(path, force)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path.resolve())


def write_folder(path: Path, files: Mapping[str, bytes | Path], own_files: set[str], force: bool) -> None:
    """Each file is given as its bytes, or as a file to copy."""
    with folder_draft(path, own_files, force) as draft:
        for name, data in files.items():
            write_file(draft / name, data)


@contextmanager
def folder_draft(path: Path, own_files: set[str], force: bool) -> Iterator[Path]:
    """An empty folder to fill, which takes the place of `path` unless the filling fails."""
    with _draft_of(path) as draft, _draft_of(path) as replaced:
        draft.mkdir()
        yield draft
        check_folder_target(path, own_files, force)
        target = path.resolve()
        if target.exists():
            target.rename(replaced)
        try:
            draft.rename(target)
        except BaseException:
            if replaced.exists():
                replaced.rename(target)
            raise


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.resolve().with_name(f".{secrets.token_hex(6)}.partial")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except OSError as error:
        raise OutputError(f"{path}: cannot write ({error.strerror}). Choose another place.") from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()


def _check_parent(path: Path) -> None:
    parent = next(parent for parent in path.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OutputError(f"{path}: cannot write in {parent}. Choose another place.")

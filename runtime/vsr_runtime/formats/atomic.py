"""Files and folders are written whole or not at all."""

import io
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from vsr_runtime.errors import OutputError
from vsr_runtime.formats.digest import sha256_of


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


def write_file(path: Path, data: bytes | Path, force: bool = True, replaces: str | None = None) -> None:
    """With `replaces`, a file at `path` must have that SHA-256, so that no other writer's edit is lost."""
    with _draft_of(path) as draft:
        # The draft of a private file is private from its first byte.
        mode = path.stat().st_mode if path.exists() else 0o666
        with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
            with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as source:
                shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        check_file_target(path, force)
        if path.exists():
            if replaces and sha256_of(path) != replaces:
                raise OutputError(
                    f"{path}: it has changed since it was opened. Open it again, and redo the edit."
                )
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
    with _draft_of(path) as draft:
        draft.mkdir()
        yield draft
        check_folder_target(path, own_files, force)
        target = path.resolve()
        if target.exists():
            target.rename(_beside(target, "replaced"))
        draft.rename(target)


@contextmanager
def locked(path: Path, role: str = "lock") -> Iterator[None]:
    """One holder at a time, across threads and processes."""
    from filelock import FileLock  # slow to import, and a reader writes nothing

    lock = FileLock(_beside(path.resolve(), role))
    with _naming(path):
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows lets it go only with the lock, and then removes it
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A target has one draft, under a lock. So any draft that a writer finds is a killed writer's."""
    target = path.resolve()
    with locked(path), _naming(path):
        try:
            _tidy(target)
            yield _beside(target, "draft")
        finally:
            _tidy(target)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write ({error.strerror}). Choose another place.") from error


def _tidy(target: Path) -> None:
    draft, replaced = _beside(target, "draft"), _beside(target, "replaced")
    if replaced.exists() and draft.exists() and not target.exists():  # stopped between the two renames
        replaced.rename(target)
    for leftover in (replaced, draft):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        else:
            leftover.unlink(missing_ok=True)


def _beside(target: Path, role: str) -> Path:
    """By a hash, as the target's name may already be as long as a name can be."""
    return target.with_name(f".{sha256_of(os.fsencode(target.name))[:12]}.{role}.partial")


def _check_parent(path: Path) -> None:
    parent = next(parent for parent in path.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OutputError(f"{path}: cannot write in {parent}. Choose another place.")

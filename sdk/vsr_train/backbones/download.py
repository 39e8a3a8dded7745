"""Downloads files of known size and SHA-256 into the user's cache, resuming where a download stopped."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from filelock import FileLock

from vsr_runtime.errors import BackboneError
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.progress import OnProgress, Progress

_MEGABYTE = 1_000_000
_TIMEOUT_SECONDS = 30


def download_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vsr-sdk" / "downloads"


@dataclass(frozen=True)
class PinnedFile:
    size: int
    sha256: str

    def is_at(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == self.size and sha256_of(path) == self.sha256


@dataclass(frozen=True)
class PinnedFolder:
    name: str
    url: str
    files: Mapping[str, PinnedFile]

    def fetch(self, on_progress: OnProgress) -> Path:
        """The local folder. Files that are already there and whole need no network."""
        folder = download_folder() / self.name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                for name, file in self.files.items():
                    if not file.is_at(folder / name):
                        _download(f"{self.url}/{name}", file, folder / name, on_progress)
        except OSError as error:
            raise BackboneError(
                f"{folder}: cannot write ({error.strerror}). Make room, or set XDG_CACHE_HOME elsewhere."
            ) from error
        return folder


def _download(url: str, file: PinnedFile, path: Path, on_progress: OnProgress) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.touch()
    stage = f"downloading {path.parent.name}/{path.name} (MB)"
    while (had := partial.stat().st_size) < file.size:
        cause = "the file ended early"
        try:
            _resume(url, file.size, partial, stage, on_progress)
        except (OSError, HTTPException) as error:
            cause = str(error) or type(error).__name__
        # A broken connection is tried again for as long as each try gets further.
        if (has := partial.stat().st_size) <= had:
            raise BackboneError(
                f"{url}: the download stopped at {has:,} of {file.size:,} bytes ({cause}). "
                f"Run the command again to resume, or get the file another way and save it as {path}."
            )
    if not file.is_at(partial):
        partial.unlink()
        raise BackboneError(
            f"{url}: the download does not have the pinned SHA-256, and was deleted. Run the command again. "
            "If that fails too, the server or a proxy gives another file."
        )
    partial.replace(path)


def _resume(url: str, size: int, partial: Path, stage: str, on_progress: OnProgress) -> None:
    """Writes no more than `size` bytes, whatever the server sends."""
    request = Request(url, headers={"Range": f"bytes={partial.stat().st_size}-"})
    with urlopen(request, timeout=_TIMEOUT_SECONDS) as response, partial.open("r+b") as out:
        # A server that ignores the range sends the file from its start.
        out.seek(0, os.SEEK_END if response.status == HTTPStatus.PARTIAL_CONTENT else os.SEEK_SET)
        while chunk := response.read(min(_MEGABYTE, size - out.tell())):
            out.write(chunk)
            on_progress(Progress(stage, -(-out.tell() // _MEGABYTE), -(-size // _MEGABYTE)))

"""The server's port and secret. They are kept in its folder, so that its address outlives a restart."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from vsr_runtime.errors import OutputError
from vsr_sdk.recording.json_file import JsonFile

HOST, ADDRESS_FILE, OPENER_FILE = "127.0.0.1", ".address.json", ".open.html"
# Below the ports that systems lend to outgoing connections, one of which could take ours between two starts.
_PORTS = range(20_000, 32_768)
_OWNER_ONLY = 0o600


@dataclass(frozen=True)
class Address:
    port: Annotated[int, Field(gt=0, lt=65536)]
    secret: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{22,}$")]

    @property
    def page(self) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/"

    @property
    def socket(self) -> str:
        return f"ws://{HOST}:{self.port}/{self.secret}/socket"


def listen(folder: Path, port: int = 0) -> tuple[socket.socket, Address]:
    """Port 0 is the one that this folder had last time, or at first a free one."""
    file = JsonFile(folder / ADDRESS_FILE, Address)
    try:
        was_exposed = _make_private(file.path)
    except OSError as error:
        raise OutputError(f"{file.path}: cannot keep the address here ({error.strerror}).") from error
    stored = file.read() if file.path.stat().st_size else None
    listener = _bind(port or (stored.port if stored else 0))
    secret = stored.secret if stored and not was_exposed else secrets.token_urlsafe(24)
    if (address := Address(listener.getsockname()[1], secret)) != stored:
        file.write(address)
    return listener, address


@contextmanager
def opener(folder: Path, address: Address) -> Iterator[str]:
    """The URL of an owner-only file that leads to the page. All accounts can see a browser's command line."""
    path = folder.resolve() / OPENER_FILE
    redirect = f'<meta http-equiv="refresh" content="0; url={address.page}">'
    try:
        path.unlink(missing_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _OWNER_ONLY), "w") as file:
            file.write(f'<!doctype html>{redirect}<title>vsr-sdk</title><a href="{address.page}">Open</a>')
    except OSError as error:
        raise OutputError(f"{path}: cannot write ({error.strerror}). Add --no-browser.") from error
    try:
        yield path.as_uri()
    finally:
        path.unlink(missing_ok=True)


def _make_private(path: Path) -> bool:
    """Makes the file if need be. Returns whether others could read it, where the file system can tell."""
    path.parent.mkdir(parents=True, exist_ok=True)
    os.close(os.open(path, os.O_RDONLY | os.O_CREAT, _OWNER_ONLY))
    if not path.stat().st_mode & 0o077:
        return False
    with suppress(PermissionError):
        path.chmod(_OWNER_ONLY)
    return not path.stat().st_mode & 0o077


def _bind(port: int) -> socket.socket:
    for candidate in [port] if port else secrets.SystemRandom().sample(_PORTS, 20):
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
    raise OutputError(
        f"cannot listen on port {candidate} ({cause}). "
        "If this command is already running, use that one. Otherwise give another --port."
    )

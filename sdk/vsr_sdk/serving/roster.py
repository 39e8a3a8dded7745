"""A random token for each user whom a server has opened. It is how an erasure reaches a running server.

Erasing removes the token. So an edited prompt keeps its own, and the next person with that name gets another.
"""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from vsr_runtime.formats.atomic import locked, write_file
from vsr_runtime.formats.digest import sha256_of

ROSTER_FILE = ".roster.json"


def read(root: Path) -> dict[str, str]:
    """A lost or damaged roster vouches for no one."""
    try:
        tokens = json.loads((root / ROSTER_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return tokens if isinstance(tokens, dict) else {}


@contextmanager
def editing(root: Path) -> Iterator[dict[str, str]]:
    with _lock(root):
        stored = read(root)
        yield (tokens := dict(stored))
        if tokens != stored or not (root / ROSTER_FILE).exists():
            _write(root, tokens)


@contextmanager
def revoking(root: Path, name: str) -> Iterator[None]:
    """No server opens a user until the block ends, and so none reopens this one half erased."""
    with in_use(root, name), _lock(root):
        tokens = {other: token for other, token in read(root).items() if other != name}
        _write(root, tokens)  # which also clears a killed writer's draft, and the name in it
        if not tokens:
            (root / ROSTER_FILE).unlink()
        yield


def in_use(root: Path, name: str) -> AbstractContextManager[None]:
    """An erasure waits for this, or an edit that is under way would write the user back."""
    return locked(root / sha256_of(os.fsencode(name)), "use")


def _lock(root: Path) -> AbstractContextManager[None]:
    return locked(root / ROSTER_FILE, "edit")


def _write(root: Path, tokens: dict[str, str]) -> None:
    write_file(root / ROSTER_FILE, json.dumps(tokens).encode())

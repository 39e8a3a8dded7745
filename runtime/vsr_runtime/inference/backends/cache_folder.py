"""Plans, timing caches and probe results on disk, with checksums. A damaged file counts as absent."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from vsr_runtime.errors import OutputError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.manifest import BUILT_IN_ENGINES


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


class CacheFolder:
    """The engine's folder, or the user's cache where that is read-only or built in."""

    def __init__(self, engine: Path) -> None:
        users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vsr-sdk"
        self._folders = [users] if engine.parent == BUILT_IN_ENGINES else [engine, users]

    def find(self, name: str) -> Path | None:
        for folder in self._folders:
            with suppress(OSError):
                if (folder / f"{name}.sha256").read_bytes() == sha256_of(folder / name).encode():
                    return folder / name
        return None

    def keep(self, name: str, content: bytes) -> None:
        """With nowhere to write, the work is done again the next time."""
        for folder in self._folders:
            with suppress(OutputError):
                write_file(folder / name, content)
                write_file(folder / f"{name}.sha256", sha256_of(content).encode())
                return

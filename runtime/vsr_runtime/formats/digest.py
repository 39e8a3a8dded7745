"""Checksums of stored files."""

import hashlib
import mmap
from pathlib import Path


def sha256_of(content: bytes | Path) -> str:
    if isinstance(content, bytes) or not content.stat().st_size:
        return hashlib.sha256(content if isinstance(content, bytes) else b"").hexdigest()
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return hashlib.sha256(mapped).hexdigest()

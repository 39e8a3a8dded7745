"""A user's text file, within its limit."""

from pathlib import Path

from vsr_runtime.errors import VsrError
from vsr_runtime.limits import MAX_TEXT_BYTES


def read_text(path: Path, error: type[VsrError], limit: int = MAX_TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > limit:
            raise error(f"{path}: the file is over the limit of {limit >> 20} MB.")
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise UnicodeError
    except OSError as cause:
        raise error(f"{path}: cannot open the file ({cause.strerror}). Check the path.") from cause
    except UnicodeError as cause:
        raise error(f"{path}: the file is not UTF-8 text. Save it as UTF-8 (in Excel, CSV UTF-8).") from cause
    return text

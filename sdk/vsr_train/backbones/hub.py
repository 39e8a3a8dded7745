"""Models that the user names: a path, or a Hugging Face repository. Nothing else reaches the network."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vsr_runtime.errors import VsrError

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def is_repository(source: str | os.PathLike[str]) -> bool:
    """`owner/name`, where no such folder as `owner` makes it a mistyped path."""
    return (
        isinstance(source, str) and bool(_REPOSITORY.fullmatch(source)) and not Path(source).parent.exists()
    )


def snapshot(source: str | os.PathLike[str], patterns: Sequence[str], error: type[VsrError]) -> Path:
    """The folder that holds the model's files."""
    if Path(source).is_dir():
        return Path(source)
    if not is_repository(source):
        raise error(
            f"{source}: there is no such folder. Name one, or a Hugging Face repository as owner/name."
        )
    from huggingface_hub import snapshot_download

    with downloading(str(source), error):
        return Path(snapshot_download(str(source), allow_patterns=list(patterns)))


@contextmanager
def downloading(repository: str, error: type[VsrError]) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # the hub's, and those of whichever HTTP library it uses
        raise error(
            f"{repository}: there is no such path, and Hugging Face did not give it "
            f"({str(cause).strip().splitlines()[0]}). Check the name, the network and `hf auth login`."
        ) from cause


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()

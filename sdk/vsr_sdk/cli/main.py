"""The `vsr-sdk` command."""

import errno
import os
import signal
import sys
import warnings
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

import click

from vsr_runtime.errors import VsrError
from vsr_sdk.cli.terminal import printable

_SAME_NAME = (
    "bench build calibrate compare crop demo doctor enroll erase export inspect live phrases prepare read "
    "record serve study train"
)
_MODULES = {name: name for name in _SAME_NAME.split()} | {"eval": "evaluate", "import": "import_checkpoint"}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Commands(click.Group):
    """Loads only the command that runs, for a quick start, and shows users' errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _MODULES.get(cmd_name)
        return getattr(import_module(f"vsr_sdk.cli.commands.{name}"), name) if name else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except VsrError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="vsr-sdk")
def main() -> None:
    """Lip reading on your own device, adapted to each user. Start with `vsr-sdk demo`."""


def run() -> None:
    """The command as a process of its own."""
    signal.signal(signal.SIGTERM, _unwind)
    warnings.formatwarning = _warning_line
    try:
        main(prog_name="vsr-sdk")
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        # Python flushes stdout again as it exits, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(
            f"Error: {error.filename or 'the output'}: cannot write ({error.strerror}). Make room for it."
        )


def _warning_line(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    """A warning to the user needs no place in the source."""
    source = "Warning" if category is UserWarning else f"{filename}:{lineno}: {category.__name__}"
    return f"{source}: {printable(str(message))}\n"


def _unwind(number: int, _frame: FrameType | None) -> NoReturn:
    """As on Ctrl+C, so that drafts and temporary crops are removed. A second signal ends it at once."""
    signal.signal(number, signal.SIG_DFL)
    raise SystemExit(128 + number)

"""The `vsr-sdk` command."""

from importlib import import_module
from typing import Any

import click

from vsr_runtime.errors import VsrError
from vsr_sdk.cli.terminal import printable

_SAME_NAME = "bench build calibrate crop demo doctor enroll export inspect live read record study train"
_MODULES = {name: name for name in _SAME_NAME.split()} | {"eval": "evaluate", "import": "import_checkpoint"}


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

from pathlib import Path

import click

from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import one_line, show
from vsr_sdk.serving.user_files import erase_user, files_of


@click.command()
@click.argument("name")
@click.option("--users", type=options.PATH, required=True, metavar="DIR", help="The folder that `serve` has.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(name: str, users: Path, yes: bool) -> None:
    """Erase everything of one of `serve`'s users: prompts, clips, settings and the log of requests."""
    listed = " and ".join(map(one_line, files_of(users, name))) or f"what is left of {name!r}"
    if yes or click.confirm(f"Erase {listed} for good?", abort=True, err=True):
        erase_user(users, name)
        show(f"Erased {listed}.")

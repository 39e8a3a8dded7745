from pathlib import Path

import click

from vsr_sdk.cli.commands import options
from vsr_sdk.cli.serving import open_model, serve_until_stopped, server_options
from vsr_sdk.serving.users import UserFolder


@click.command()
@click.option("--users", type=options.PATH, required=True, metavar="DIR", help="Holds NAME.npz or NAME/.")
@server_options
def serve(
    users: Path,
    engine: str | None,
    backend: str,
    takes: int,
    sentences: int,
    port: int,
    browser: bool,
    output_format: str,
) -> None:
    """Read lips for apps in any language over a WebSocket, and on a page for daily use. All stays local."""
    model = open_model(engine, backend, takes, sentences)
    serve_until_stopped(UserFolder(model, users), port, browser, output_format)

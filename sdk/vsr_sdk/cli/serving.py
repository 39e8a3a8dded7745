"""What `serve` and `record` share."""

import json
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import click

from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.limits import MAX_TAKES, MIN_TAKES
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.grammar import Grammar
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show
from vsr_sdk.recording.script import Script
from vsr_sdk.recording.sentences import sentences_for
from vsr_sdk.serving.address import opener
from vsr_sdk.serving.server import Server
from vsr_sdk.serving.user import Model
from vsr_sdk.serving.users import Users

_OPTIONS: list[Callable[[Any], Any]] = [
    options.engine,
    options.backend,
    click.option(
        "--takes", type=click.IntRange(3, 50), default=4, help="Of each phrase, in the page's script."
    ),
    click.option(
        "--sentences",
        type=click.IntRange(MIN_TAKES, MAX_TAKES),
        default=30,
        help="How many of the engine's sentences the script offers.",
    ),
    click.option("--port", type=click.IntRange(0, 65535), default=0, show_default="the same as last time"),
    click.option("--browser/--no-browser", default=True, help="Open the page."),
    options.output_format,
]


def server_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_model(engine: str | None, backend: str, takes: int, sentences: int) -> Model:
    reader, manifest = Recognizer(engine, backend=backend), read_manifest(find_engine(engine))
    grammar = Grammar(manifest.grammar) if manifest.grammar else None
    return Model(reader, engine, Script(sentences_for(manifest, sentences), takes, grammar))


def serve_until_stopped(users: Users, port: int, browser: bool, output_format: str) -> None:
    server = Server(users, port)
    users.model.reader.warmup()
    with server, ExitStack() as cleanup, suppress(KeyboardInterrupt):
        page, socket = server.address.page, server.address.socket
        show(json.dumps({"page": page, "socket": socket}) if output_format == "json" else page)
        show(f"Open the page in a browser on this computer. Apps connect to {socket}", err=True)
        show("Ctrl+C stops. The address will be the same next time.", err=True)
        if browser:  # in a thread, as a text browser would not return
            url = cleanup.enter_context(opener(users.root, server.address))
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        while True:
            time.sleep(0.5)  # a signal that another thread took is handled only on waking

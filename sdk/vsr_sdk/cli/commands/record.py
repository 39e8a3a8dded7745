import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from vsr_runtime import extras
from vsr_runtime.errors import GrammarError
from vsr_runtime.inference.engine import Engine
from vsr_runtime.limits import MAX_TAKES, MIN_TAKES
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.phrase_file import read_phrases
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show
from vsr_sdk.recording.script import script_for, script_of
from vsr_sdk.recording.server import RecordingServer
from vsr_sdk.recording.studio import Studio


@click.command()
@click.option(
    "--out", type=options.PATH, required=True, metavar="DIR", help="Where the clips go. It resumes."
)
@options.engine
@click.option(
    "--phrases", type=options.PATH, help="Record your own phrases, one a line, in place of the script."
)
@click.option("--takes", type=click.IntRange(3, 50), default=4, help="Of each phrase.")
@click.option("--sentences", type=click.IntRange(MIN_TAKES, MAX_TAKES), default=30, help="In the script.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, show_default="a free one")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
def record(
    out: Path, engine: str | None, phrases: Path | None, takes: int, sentences: int, port: int, browser: bool
) -> None:
    """Record an enrolment in your browser, enrol, and try the result. Nothing leaves this computer."""
    script = _script(Engine(engine, "cpu"), phrases, takes, sentences)
    with RecordingServer(Studio(engine, Recognizer(engine), out, script), port) as server:
        show(server.url)
        show("Open that address in a browser on this computer. Ctrl+C stops.", err=True)
        if not extras.has("train"):
            show(f"You can record, but enrolment needs PyTorch. {extras.how_to_add('train')}", err=True)
        if browser:  # a text browser would not return
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()


def _script(engine: Engine, phrases: Path | None, takes: int, sentences: int) -> list[str]:
    if phrases is None:
        return script_for(engine.manifest, engine.tokenizer, sentences)
    texts = read_phrases(phrases)
    try:
        return script_of(texts, engine.tokenizer, takes)
    except GrammarError as error:
        raise GrammarError(f"{phrases}: {error}") from error

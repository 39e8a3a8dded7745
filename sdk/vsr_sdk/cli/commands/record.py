import threading
import webbrowser
from contextlib import closing, suppress
from pathlib import Path

import click

from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.inference.engine import Engine
from vsr_runtime.limits import MAX_TAKES, MIN_TAKES
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.phrase_file import read_phrases
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.sentences import sentences_for
from vsr_sdk.recording.server import RecordingServer
from vsr_sdk.recording.studio import Studio


@click.command()
@click.option(
    "--out", type=options.PATH, required=True, metavar="DIR", help="Where the clips go. It resumes."
)
@options.engine
@click.option("--phrases", type=options.PATH, help="Your own phrases, one a line. The page can edit them.")
@click.option("--takes", type=click.IntRange(3, 50), default=4, help="Of each phrase.")
@click.option("--sentences", type=click.IntRange(MIN_TAKES, MAX_TAKES), default=30, help="In the script.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, show_default="a free one")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
def record(
    out: Path, engine: str | None, phrases: Path | None, takes: int, sentences: int, port: int, browser: bool
) -> None:
    """Record an enrolment in your browser, enrol, and try it live. Nothing leaves this computer."""
    project = _project(out, Engine(engine, "cpu"), phrases, takes, sentences)
    with (
        closing(Studio(engine, Recognizer(engine), project)) as studio,
        RecordingServer(studio, port) as server,
    ):
        with suppress(KeyboardInterrupt):
            show(server.url)
            show("Open that address in a browser on this computer. Ctrl+C stops.", err=True)
            if obstacle := studio.act("state")["obstacle"]:
                show(obstacle, err=True)
            if browser:  # a text browser would not return
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever()
        show(f"Stopping. The takes are saved in {out}, and the same command goes on from there.", err=True)


def _project(out: Path, engine: Engine, phrases: Path | None, takes: int, sentences: int) -> Project:
    manifest = engine.manifest
    project = Project(out, sentences_for(manifest, engine.tokenizer, sentences), takes, manifest.grammar)
    if phrases is not None:
        if not (texts := read_phrases(phrases)):
            raise GrammarError(f"{phrases}: there is no phrase here. Write one a line, or drop --phrases.")
        try:
            project.follow_file(texts)
        except LabelError as error:
            raise GrammarError(f"{phrases}: {error}") from error
    return project

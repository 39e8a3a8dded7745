from pathlib import Path

import click
from click.core import ParameterSource

from vsr_runtime.errors import GrammarError, LabelError
from vsr_runtime.text.phrase_file import read_phrases
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.serving import open_model, serve_until_stopped, server_options
from vsr_sdk.cli.terminal import show
from vsr_sdk.recording.project import Project
from vsr_sdk.serving.users import SingleUser


@click.command()
@click.option(
    "--out", type=options.PATH, required=True, metavar="DIR", help="Where the clips go. It resumes."
)
@click.option("--phrases", type=options.PATH, help="Your own phrases, one a line. The page can edit them.")
@server_options
def record(
    out: Path,
    phrases: Path | None,
    engine: str | None,
    backend: str,
    takes: int,
    sentences: int,
    port: int,
    browser: bool,
    output_format: str,
) -> None:
    """Record your phrases in the browser, enrol, and use them. Nothing leaves this computer."""
    users = SingleUser(open_model(engine, backend, takes, sentences), out)
    project = users.default.studio.project
    wants_sentences = click.get_current_context().get_parameter_source("sentences") != ParameterSource.DEFAULT
    if phrases is not None:
        _follow(project, phrases)
    elif wants_sentences and not project.choices.phrases:
        project.use_sentences(True)
    serve_until_stopped(users, port, browser, output_format)
    show(f"Stopped. The takes are saved in {out}, and the same command goes on from there.", err=True)


def _follow(project: Project, phrases: Path) -> None:
    if not (texts := read_phrases(phrases)):
        raise GrammarError(f"{phrases}: there is no phrase here. Write one a line, or drop --phrases.")
    try:
        project.follow_file(texts)
    except LabelError as error:
        raise GrammarError(f"{phrases}: {error}") from error

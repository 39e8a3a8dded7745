import json
from pathlib import Path

import click

from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show, show_lines
from vsr_sdk.evaluation.engines import EngineTrial


@click.command()
@click.argument("engines", nargs=2, metavar="ENGINE ENGINE")
@options.video
@click.option(
    "--test",
    type=options.PATH,
    metavar="DIR",
    help="Other takes to read. By default, each is held out in turn.",
)
@options.not_commands
@options.cropped
@options.backend
@options.output_format
def compare(
    engines: tuple[str, str],
    video: Path,
    test: Path | None,
    not_commands: Path | None,
    cropped: bool,
    backend: str,
    output_format: str,
) -> None:
    """Find which of two engines reads one person's own commands better."""
    if test is not None and test.resolve() == video.resolve():
        raise click.UsageError("--test names the takes that are enrolled. Drop it, to hold out each in turn.")
    with progress_bars() as on_progress:
        result = EngineTrial(video, test, not_commands, cropped, backend).run(engines, on_progress)
    if output_format == "json":
        show(json.dumps(result.to_dict()))
    else:
        show_lines(result.lines())

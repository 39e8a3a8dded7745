from pathlib import Path

import click

from vsr_calibration.engine_confidence import calibrate_engine
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show


@click.command()
@click.argument("engine")
@click.option(
    "--video",
    "folders",
    type=options.PATH,
    multiple=True,
    required=True,
    metavar="DIR",
    help="Labelled clips of people that the backbone did not train on. Repeat it.",
)
def calibrate(engine: str, folders: tuple[Path, ...]) -> None:
    """Fit an engine's confidences, so that they are the probability of being right."""
    with progress_bars() as on_progress:
        fitted = calibrate_engine(engine, folders, on_progress)
    show(f"Calibrated {engine}. Word confidences, on clips that each fit had not seen:")
    for mode, one in fitted.items():
        show(f"{mode}\n  before: {one.before}\n  after:  {one.after}")

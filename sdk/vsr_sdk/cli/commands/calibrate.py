from pathlib import Path

import click

from vsr_calibration.engine_confidence import Scores, calibrate_engine
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show


@click.command()
@click.argument("engine")
@click.option(
    "--video",
    "folders",
    type=options.PATH,
    multiple=True,
    metavar="DIR",
    help="Labelled clips of people that the backbone did not train on. Repeat it.",
)
@click.option(
    "--not-commands",
    type=options.PATH,
    multiple=True,
    metavar="DIR",
    help="Clips of other speech. Repeat it.",
)
@click.option(
    "--own-phrases",
    type=options.PATH,
    multiple=True,
    metavar="DIR",
    help="Several labelled takes of each of one person's phrases. Repeat it.",
)
def calibrate(
    engine: str, folders: tuple[Path, ...], not_commands: tuple[Path, ...], own_phrases: tuple[Path, ...]
) -> None:
    """Fit an engine's verifier: what it rejects, and confidences that are the probability of being right."""
    if not (folders or own_phrases):
        raise click.UsageError("Give --video, --own-phrases or both.")
    with progress_bars() as on_progress:
        fitted = calibrate_engine(engine, folders, not_commands, own_phrases, on_progress)
    show(f"Calibrated {engine}. On clips that each fit had not seen, and on mistakes staged from them:")
    for mode, one in fitted.items():
        show(f"{mode}\n  default weights: {_line(one.before)}\n  fitted:          {_line(one.after)}")


def _line(scores: Scores) -> str:
    return (
        f"{scores.missed:.1%} missed, {scores.false_commands:.1%} false commands; words: "
        f"{scores.words or 'none'}"
    )

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from vsr_runtime.formats.atomic import check_file_target, write_file
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.evaluation_plot import plot_evaluation
from vsr_sdk.cli.terminal import progress_bars, show, show_lines
from vsr_sdk.cli.workers import forked_workers
from vsr_sdk.evaluation.run import EvaluationJob, OwnCommands

_SENSITIVITIES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.98)


def _rate(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """A bare 15 is refused: taken as a share, it would pass every run."""
    if text is None:
        return None
    with suppress(ValueError):
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= rate <= 1:
            return round(rate, 12)
    raise click.BadParameter("give a share from 0 to 1, such as 0.15, or a percentage, such as 15%.")


_limit = partial(click.option, callback=_rate, metavar="RATE")


@click.command("eval")
@options.video
@options.labels
@options.not_commands
@options.cropped
@options.reader
@options.output_format
@_limit("--max-wer", help="Exit with status 1 above this WER, such as 0.15 or 15%.")
@_limit("--max-miss", help="The same for the share of clips missed.")
@_limit("--max-false", help="The same for the share of --not-commands that give a text.")
@click.option(
    "--plot",
    type=options.PATH,
    metavar="FILE.svg",
    help="Draw accuracy against confidence, and false commands against misses.",
)
@click.option("--force", is_flag=True, help="Replace what is at --plot.")
def evaluate(
    video: Path,
    labels: Path | None,
    not_commands: Path | None,
    cropped: bool,
    output_format: str,
    max_wer: float | None,
    max_miss: float | None,
    max_false: float | None,
    plot: Path | None,
    force: bool,
    **reader_options: Any,
) -> None:
    """Score a reader on labelled clips and, with --prompt, say whether the prompt helps."""
    if max_false is not None and not_commands is None:
        raise click.UsageError("--max-false needs clips that are no command. Add --not-commands DIR.")
    if plot is not None:
        if plot.suffix.lower() != ".svg":
            raise click.UsageError("--plot writes SVG. Name a .svg file.")
        check_file_target(plot, force)
    chosen = options.ReaderOptions(**reader_options)
    job = EvaluationJob(video, labels, not_commands, cropped, _SENSITIVITIES if plot and not_commands else ())
    reader = chosen.open()
    with progress_bars() as on_progress, forked_workers(reader.backend):
        report, sweep = job.run(reader, OwnCommands.of(chosen.prompt, reader_options), on_progress)
    if output_format == "json":
        show(json.dumps(report.to_dict()))
    else:
        show_lines(report.lines())
    if plot is not None:
        trade_off = {
            f"{sensitivity:g}": (one.miss_rate, one.false_commands.per_clip)
            for sensitivity, one in sweep.items()
            if one.false_commands
        }
        confidence = {name: one.confidence for name, one in report.readers.items()}
        write_file(plot, plot_evaluation(confidence, trade_off).encode(), force)
    false_rate = report.false_commands.per_clip if report.false_commands else 0.0
    gates = (
        ("the WER", report.wer.rate, "--max-wer", max_wer),
        ("the share of misses", report.miss_rate, "--max-miss", max_miss),
        ("the share of false commands", false_rate, "--max-false", max_false),
    )
    if failures := [
        f"{what} is {rate:.1%}, which is over {option} {100 * limit:g}%."
        for what, rate, option, limit in gates
        if limit is not None and round(rate, 12) > limit
    ]:
        raise click.ClickException("\nError: ".join(failures))

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from vsr_runtime.errors import GrammarError
from vsr_runtime.evaluation import folder as evaluation
from vsr_runtime.formats.atomic import check_file_target, write_file
from vsr_runtime.recognizer import Recognizer
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.evaluation_plot import plot_evaluation
from vsr_sdk.cli.terminal import one_line, progress_bars, show, show_scores

_SENSITIVITIES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.98)


@click.command("eval")
@options.video
@options.labels
@options.not_commands
@options.cropped
@options.reader
@options.output_format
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
    plot: Path | None,
    force: bool,
    **reader_options: Any,
) -> None:
    """Score the base model on labelled clips and, with --prompt, the personalised one beside it."""
    if plot is not None:
        if plot.suffix.lower() != ".svg":
            raise click.UsageError("--plot writes SVG. Name a .svg file.")
        check_file_target(plot, force)
    chosen = options.ReaderOptions(**reader_options)
    reader = chosen.open()
    readers = {**_base(reader), "personalised": reader} if chosen.prompt else {"base": reader}
    sweep = {
        f"{one:g}": reader.with_options(sensitivity=one, reject=True)
        for one in _SENSITIVITIES
        if plot and not_commands
    }
    with progress_bars() as on_progress:
        false = (
            evaluation.count_false_commands(readers | sweep, not_commands, on_progress, cropped)
            if not_commands
            else {}
        )
        result = evaluation.evaluate(readers | sweep, video, labels, on_progress, cropped)
    if output_format == "json":
        show(json.dumps(_as_json(list(readers), result, false)))
    else:
        _show(readers, result, false)
    if plot is not None:
        trade_off = {name: (result.miss_rate(name), false[name].per_clip) for name in sweep}
        write_file(
            plot,
            plot_evaluation({name: result.reliability(name) for name in readers}, trade_off).encode(),
            force,
        )


def _base(reader: Recognizer) -> dict[str, Recognizer]:
    """There is none where the base model can spell nothing that this user says."""
    with suppress(GrammarError):
        base = reader.unadapted()
        base.check()
        return {"base": base}
    return {}


def _show(
    readers: evaluation.Readers, result: evaluation.Evaluation, false: dict[str, evaluation.FalseCommands]
) -> None:
    unreadable, left_out = len(result.unreadable), len(result.left_out)
    show(f"{len(result.clips)} clips scored, {unreadable} of them unreadable; {left_out} left out")
    show_scores({name: result.scores[name] for name in readers}, by_position=True)
    for name, one in readers.items():
        state = "calibrated" if one.calibrated else "not calibrated"
        show(f"{name}: {result.rejected(name)} clips rejected; confidences are {state}")
        for level, reliability in result.reliability(name).items():
            show(f"  {level}: {reliability}")
        if false:
            show(f"  not commands: {false[name]}")
            for file, texts in false[name].commands.items():
                show(f"    {one_line(file)}: {one_line(' / '.join(texts))}")


def _as_json(
    names: list[str], result: evaluation.Evaluation, false: dict[str, evaluation.FalseCommands]
) -> dict[str, Any]:
    def of(name: str) -> dict[str, Any]:
        score, own = result.scores[name], false.get(name)
        return {
            "wer": {"rate": score.wer.rate, **asdict(score.wer)},
            "cer": {"rate": score.cer.rate, **asdict(score.cer)},
            "errors_by_position": score.errors_by_position,
            "rejected": result.rejected(name),
            "confidence": {level: asdict(one) for level, one in result.reliability(name).items()},
            "false_commands": own and {"per_clip": own.per_clip, "per_hour": own.per_hour, **asdict(own)},
        }

    clips = [
        {
            "file": str(clip.path),
            "label": clip.text,
            **{name: result.transcripts[name][i].text for name in names},
        }
        for i, clip in enumerate(result.clips)
    ]
    problems = {"left_out": result.left_out, "unreadable": result.unreadable}
    return {
        **{name: of(name) for name in names},
        "clips": clips,
        **{kind: list(map(asdict, found)) for kind, found in problems.items()},
    }

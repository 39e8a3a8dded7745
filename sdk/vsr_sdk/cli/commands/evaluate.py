import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from vsr_runtime.evaluation import folder as evaluation
from vsr_runtime.formats.atomic import check_file_target, write_file
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.reliability_plot import plot_reliability
from vsr_sdk.cli.terminal import progress_bars, show, show_scores


@click.command("eval")
@options.video
@options.labels
@options.reader
@options.output_format
@click.option("--plot", type=options.PATH, metavar="FILE.svg", help="Draw accuracy against confidence.")
@click.option("--force", is_flag=True, help="Replace what is at --plot.")
def evaluate(
    video: Path,
    labels: Path | None,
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
    readers = {"base": reader.unadapted(), **({"personalised": reader} if chosen.prompt else {})}
    with progress_bars() as on_progress:
        result = evaluation.evaluate(readers, video, labels, on_progress)
    if output_format == "json":
        show(json.dumps(_as_json(result)))
    else:
        unreadable, left_out = len(result.unreadable), len(result.left_out)
        show(f"{len(result.clips)} clips scored, {unreadable} of them unreadable; {left_out} left out")
        show_scores(result.scores, by_position=True)
        for name, one in readers.items():
            state = "calibrated" if one.calibrated else "not calibrated"
            show(f"{name}: {result.rejected(name)} clips rejected; confidences are {state}")
            for level, reliability in result.reliability(name).items():
                show(f"  {level}: {reliability}")
    if plot is not None:
        write_file(
            plot, plot_reliability({name: result.reliability(name) for name in readers}).encode(), force
        )


def _as_json(result: evaluation.Evaluation) -> dict[str, Any]:
    scores = {
        name: {
            "wer": {"rate": score.wer.rate, **asdict(score.wer)},
            "cer": {"rate": score.cer.rate, **asdict(score.cer)},
            "errors_by_position": score.errors_by_position,
            "rejected": result.rejected(name),
            "confidence": {level: asdict(one) for level, one in result.reliability(name).items()},
        }
        for name, score in result.scores.items()
    }
    clips = [
        {
            "file": str(clip.path),
            "label": clip.text,
            **{name: read[i].text for name, read in result.transcripts.items()},
        }
        for i, clip in enumerate(result.clips)
    ]
    problems = {"left_out": result.left_out, "unreadable": result.unreadable}
    return {**scores, "clips": clips, **{kind: list(map(asdict, found)) for kind, found in problems.items()}}

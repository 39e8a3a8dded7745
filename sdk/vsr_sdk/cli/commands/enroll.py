from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.enrolment.user_text import add_text
from vsr_sdk import enrolment
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show, show_lines
from vsr_sdk.cli.workers import forked_workers
from vsr_sdk.evaluation.report import score_lines, verdict_line

_MAX_WORDS_SHOWN = 50


@click.command()
@click.option(
    "--video", type=options.PATH, metavar="DIR", help="A folder of labelled clips. Only --text does without."
)
@options.labels
@options.backbone
@click.option("--engine", help="Enrol for this engine. It finds its backbone, unless that has moved.")
@click.option(
    "--own-commands/--sentences",
    default=None,
    help="Take every text as a command to match, or as a sentence to tune on. By default the texts decide.",
)
@click.option(
    "--method",
    help="add, pad, cat, lora, adapter, llm-prompt, llm-lora or yeo. Join with +, and set as in lora:4.",
)
@click.option("--resume", type=options.PATH, metavar="PROMPT", help="Improve this prompt with new clips.")
@click.option("--text", type=options.PATH, metavar="FILE", help="More of the user's own words and sentences.")
@click.option(
    "--transcribe",
    is_flag=False,
    flag_value=enrolment.DEFAULT_WHISPER,
    metavar="[MODEL]",
    help=f"Label clips without a text from their sound. Downloads {enrolment.DEFAULT_WHISPER}, or MODEL.",
)
@options.not_commands
@options.cropped
@click.option("--out", type=options.PATH, default="prompt.npz", help="The prompt file to write.")
@options.seed
@options.force
@click.option(
    "--keep-corrections/--drop-corrections",
    default=None,
    help="Of the prompt that --force replaces. By default they are kept where that is safe, or it stops.",
)
def enroll(video: Path | None, out: Path, **settings: Any) -> None:
    """Learn one person from a minute or two of labelled clips. Their own phrases need no PyTorch."""
    if video is None:
        if settings["text"] is None:
            raise click.UsageError("Missing option '--video'.")
        count = add_text(
            settings["text"],
            out,
            prompt=settings["resume"],
            engine=settings["engine"],
            force=settings["force"],
            keep_corrections=settings["keep_corrections"],
        )
        show(f"Wrote {out}, which holds {count} of the user's words and word sequences.")
        return
    with progress_bars() as on_progress, forked_workers():
        report = enrolment.enroll(video, out, on_progress=on_progress, **settings)
    show_lines(_lines(report, "earlier prompt" if settings["resume"] else "base"))


def _lines(report: EnrolmentReport, baseline: str) -> Iterator[str]:
    learned = [report.method] if report.method != "none" else []
    learned += [f"{len(report.phrases)} phrases"] if report.phrases else []
    left_out = f"; {len(report.left_out)} left out" if report.left_out else ""
    yield f"Learned {' and '.join(learned)} from {report.clips} clips ({report.seconds:.0f} s){left_out}."
    if report.model_labelled:
        yield f"{report.model_labelled} of them are model-labelled, and the scores take those labels as true."
    if report.comparison is not None or not report.phrases:
        yield f"On {report.held_out} clips, before the prompt had seen them:"
        yield from score_lines({baseline: report.before, "personalised": report.after})
    if report.comparison is not None:
        yield verdict_line(report.comparison)
        if report.comparison.verdict == "no evidence":
            yield "So few clips seldom show a gain. To measure it, run `vsr-sdk eval` on 20 new ones or more."
    if report.strength < 1:
        yield f"These clips cannot show that the full prompt is safe: it has {report.strength:.0%} strength."
    if report.check is not None:
        yield f"The phrases, with each take left out in turn: {report.check.summary}"
        yield from report.check.advice
    for note in report.notes:
        yield from note.split("\n")
    if report.habits:
        yield f"The prompt holds {report.habits} of the user's words and word sequences."
    if 0 < len(report.unheard) <= _MAX_WORDS_SHOWN:
        yield f"These clips never say: {' '.join(report.unheard)}. Add some that do, with --resume."
    yield f"Wrote {report.path} ({report.size / 1000:.0f} KB)."

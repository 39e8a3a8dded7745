import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import LabelError, MissingExtraError
from vsr_runtime.progress import OnProgress
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show_lines
from vsr_sdk.cli.workers import forked_workers
from vsr_sdk.enrolment import enroll
from vsr_sdk.evaluation.report import EvaluationReport, total_of
from vsr_sdk.evaluation.run import evaluate

DEMO_CLIPS = Path(__file__).parents[2] / "demo_clips"
DEMO_PROMPT = DEMO_CLIPS / "prompt.npz"
_EXAMPLES = 4
_COLUMN = 36
_evaluate = partial(evaluate, backend="cpu")  # starting a GPU would take longer than the demo


@click.command()
@click.option(
    "--data",
    type=options.PATH,
    metavar="DIR",
    help="One person's sentences or phrases: a folder with enroll/, test/ and perhaps other/.",
)
def demo(data: Path | None) -> None:
    """Teach commands, see other speech rejected, and read sentences with a personal prompt.

    Runs offline, with default settings.
    """
    if data is not None:
        if not ((data / "enroll").is_dir() and (data / "test").is_dir()):
            raise LabelError(f"{data}: the demo needs two folders of labelled clips here, enroll/ and test/.")
        with progress_bars() as on_progress, forked_workers():
            show_lines(_enrolled_and_read(data, on_progress))
        return
    show_lines(
        [
            "The speaker is a drawn face, moved by lip shapes measured from the GRID corpus.",
            "The reading is real, but a drawing's scores say nothing of accuracy on people.",
            "",
        ]
    )
    with progress_bars(in_logs=False) as on_progress, forked_workers():
        show_lines(_enrolled_and_read(DEMO_CLIPS / "commands", on_progress))
        show_lines(["", "Sentences, with a stored prompt that was tuned on other clips of this face"])
        show_lines(_readings(_evaluate(DEMO_CLIPS / "test", prompt=DEMO_PROMPT, on_progress=on_progress)))
    show_lines(["", "Next, teach it your own commands with a camera: vsr-sdk record --out me/"])


def _enrolled_and_read(data: Path, on_progress: OnProgress) -> Iterator[str]:
    other = data / "other" if (data / "other").is_dir() else None
    with tempfile.TemporaryDirectory() as scratch:
        try:
            learned = enroll(data / "enroll", Path(scratch, "prompt.npz"), on_progress=on_progress)
        except MissingExtraError as obstacle:
            yield "Sentences, with the base model"
            yield from _readings(_evaluate(data / "test", not_commands=other, on_progress=on_progress))
            yield f"{obstacle} Then run the demo again."
            return
        size = f"{learned.size / 1000:.0f} KB"
        if learned.method == "none":
            count = len(learned.phrases)
            yield f"Own commands: {count} learned from {learned.clips} takes, with no training ({size})"
        else:
            yield f"Sentences, with a prompt tuned on {learned.seconds:.0f} s of other clips ({size})"
        yield from learned.notes
        yield from _readings(
            _evaluate(data / "test", prompt=learned.path, not_commands=other, on_progress=on_progress)
        )


def _readings(report: EvaluationReport) -> Iterator[str]:
    """Evenly spaced examples, whatever was made of them, and then the counts."""
    *others, tested = report.readers.values()
    readings = list(zip(report.clips, tested.results, strict=True))
    yield f"  {'said':<{_COLUMN}} read"
    for clip, result in readings[:: max(len(readings) // _EXAMPLES, 1)][:_EXAMPLES]:
        yield f"  {clip.text:<{_COLUMN}} {_shown(result)}"
    total = total_of(report.commands)
    if total.clips:
        offered = f", {total.offered} offered to confirm" if total.offered else ""
        yield f"  {total.right} of {total.clips} new takes are read right{offered}, and {total.wrong} wrong."
    if total.clips < len(readings):
        rates = f"{report.wer.rate:.0%}"
        rates = f"{others[0].score.wer.rate:.0%} without the prompt, and {rates} with it" if others else rates
        yield f"  WER on {len(readings) - total.clips} new clips: {rates}."
    if report.comparison:
        yield f"  Verdict of a paired test: {report.comparison.verdict}."
    if false := report.false_commands:
        yield f"  Other speech: {false.clips - len(false.commands)} of {false.clips} are rejected."


def _shown(result: Transcript) -> str:
    return result.text or (f"(asks: {result.suggestion}?)" if result.suggestion else "(nothing)")

from collections import Counter
from pathlib import Path
from typing import Any

import click

from vsr_runtime import extras
from vsr_runtime.errors import GrammarError
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.text_file import read_text
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show
from vsr_sdk.enrolment import DEFAULT_WHISPER
from vsr_train.preparation.clustering import THRESHOLD


@click.command()
@click.argument("videos", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, metavar="CORPUS", help="The corpus's own folder.")
@click.option(
    "--face-model", type=options.PATH, metavar="FILE", help="dlib's face network, to tell speakers apart."
)
@click.option(
    "--transcribe",
    "whisper",
    is_flag=False,
    flag_value=DEFAULT_WHISPER,
    metavar="[MODEL]",
    help=f"Label recordings without a text from their sound. Downloads {DEFAULT_WHISPER}, or MODEL.",
)
@click.option("--grammar", type=options.PATH, help="A file of rules for what Whisper may hear.")
@options.word_times
@click.option(
    "--against",
    type=options.PATH,
    multiple=True,
    metavar="CORPUS",
    help="Find the people who are also in it.",
)
@click.option(
    "--held-out", type=click.IntRange(0), show_default="a tenth, up to 20", help="Speakers who never train."
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True),
    default=THRESHOLD,
    help="Higher takes more faces for one person's.",
)
@click.option("--workers", type=click.IntRange(1, 1024), show_default="one a core")
def prepare(out: Path, grammar: Path | None, **choices: Any) -> None:
    """Build a corpus for `train` and `study` from raw recordings, or from GRID, LRW, LRS or labelled clips.

    The same command resumes after a kill, and takes in new videos and your corrections to its tables.
    """
    extras.require("prepare", "Preparing a corpus")
    from vsr_train.preparation.run import LEFT_OUT_FILE, PreparationJob, prepare_corpus
    from vsr_train.preparation.summary import SUMMARY_FILE

    job = PreparationJob(grammar=_grammar(grammar) if grammar else None, **choices)
    with progress_bars() as on_progress:
        report = prepare_corpus(job, out, on_progress)
    if report is None:
        return
    for table in report.tables:
        show(f"{table}\n")
    if job.against and not report.shared:
        show(f"Nobody here was found in {' or '.join(map(str, job.against))}.")
    sources = Counter(entry.source.partition(":")[0] for entry in report.entries)
    speakers = len({entry.speaker for entry in report.entries} - {""})
    show(f"Clips: {len(report.entries)} ({', '.join(f'{count} {name}' for name, count in sources.items())}).")
    show(f"Speakers: {speakers}. Check them in {out / SUMMARY_FILE}.")
    if report.left_out:
        show(
            f"Left out: {len(report.left_out)}, listed in {out / LEFT_OUT_FILE}. The first is "
            f"{report.left_out[0]}"
        )


def _grammar(path: Path) -> Grammar:
    rules = read_text(path, GrammarError)
    try:
        return Grammar(rules)
    except GrammarError as error:
        raise GrammarError(f"{path}: {error}") from error

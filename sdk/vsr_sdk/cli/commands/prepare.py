from collections import Counter
from pathlib import Path
from typing import Any

import click

from vsr_runtime import extras
from vsr_runtime.errors import GrammarError
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.markup import may_hold_markup
from vsr_runtime.text.text_file import read_text
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show
from vsr_sdk.enrolment import DEFAULT_WHISPER
from vsr_train.preparation.clustering import THRESHOLD


@click.command()
@click.argument("videos", type=options.PATH, required=False)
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
@click.option(
    "--erase", multiple=True, metavar="SPEAKER", help="Delete all of this person, for good. Repeat it."
)
@click.option("--erase-dropped", is_flag=True, help="Delete the clips whose rows you deleted, for good.")
@click.option(
    "--cache",
    type=options.PATH,
    multiple=True,
    metavar="DIR",
    help="When erasing, also empty this crop cache.",
)
def prepare(
    out: Path,
    grammar: Path | None,
    erase: tuple[str, ...],
    erase_dropped: bool,
    cache: tuple[Path, ...],
    **choices: Any,
) -> None:
    """Build a corpus for `train` and `study` from raw recordings, or from GRID, LRW, LRS or labelled clips.

    The same command resumes after a kill, and takes in new videos and your corrections to its tables.
    Erasing needs no VIDEOS.
    """
    if not erase and not erase_dropped and (cache or choices["videos"] is None):
        raise click.UsageError("--cache goes with --erase." if cache else "Name the folder of VIDEOS.")
    extras.require("prepare", "Preparing a corpus")
    if erase or erase_dropped:
        from vsr_train.preparation import erasure

        count, remaining = erasure.erase(out, erase, erase_dropped, cache)
        show(f"Clips erased from {out}: {count}, with their records and all that was made from them there.")
        show("Your recordings, trained backbones, and crop caches not named with --cache are as they were.")
        if choices["videos"] is None:
            _show_leftovers(remaining.leftovers)
            return
    from vsr_train.preparation.publishing import LEFT_OUT_FILE
    from vsr_train.preparation.run import PreparationJob, prepare_corpus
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
    kinds = ", ".join(f"{count} {name}" for name, count in sources.items())
    show(f"Clips: {len(report.entries)} ({kinds or 'all were dropped'}).")
    show(f"Speakers: {speakers}. Check them in {out / SUMMARY_FILE}.")
    if doubtful := [entry.text for entry in report.entries if may_hold_markup(entry.text)]:
        show(f"Texts whose brackets or names are taken as speech: {len(doubtful)}, such as {doubtful[0]!r}.")
    if report.left_out:
        first = report.left_out[0]
        show(f"Left out: {len(report.left_out)}, listed in {out / LEFT_OUT_FILE}. The first is {first}")
    _show_leftovers(report.leftovers)


def _show_leftovers(speakers: dict[Path, str]) -> None:
    if speakers:
        counts = Counter(speakers.values())
        whose = ", ".join(f"{count} of {name or 'an unknown speaker'}" for name, count in counts.items())
        show(f"Dropped clips are still on disk, with their records: {whose}, such as {min(speakers)}.")
        show("To delete them, add --erase-dropped, or --erase SPEAKER for all of one person.")


def _grammar(path: Path) -> Grammar:
    rules = read_text(path, GrammarError)
    try:
        return Grammar(rules)
    except GrammarError as error:
        raise GrammarError(f"{path}: {error}") from error

from pathlib import Path
from typing import Any

import click

from vsr_runtime import extras
from vsr_runtime.formats.atomic import write_file
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show

_METHODS = ("default", "add+pad+cat", "finetune-all")
_POSITIVE = click.FloatRange(0, 10_000, min_open=True)


@click.command()
@click.option(
    "--speaker", "speakers", type=options.PATH, multiple=True, help="A folder with enroll/ and test/."
)
@click.option("--method", "methods", multiple=True, default=_METHODS, help="A method or a baseline.")
@click.option("--minutes", type=_POSITIVE, multiple=True, show_default="all", help="Minutes of enrolment.")
@click.option("--seeds", type=click.IntRange(1, 1000), default=3, help="How many seeds.")
@click.option(
    "--rate", "rates", type=_POSITIVE, multiple=True, default=[1.0], help="Times each learning rate."
)
@click.option(
    "--steps",
    type=click.IntRange(1, 1_000_000),
    multiple=True,
    show_default="each method's",
    help="Of tuning.",
)
@click.option(
    "--cross-validate", is_flag=True, help="Score on folds of the enrolment clips, to choose settings."
)
@options.reject
@options.backbone
@click.option("--corpus", type=options.PATH, metavar="DIR", help="The backbone's training corpus.")
@options.word_times
@options.splits
@click.option(
    "--baseline-steps", type=click.IntRange(1), default=300, help="For speaker-code and adversarial."
)
@options.cache
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="The study's own folder.")
def study(out: Path, cache: Path | None, **choices: Any) -> None:
    """Compare methods x minutes x speakers x seeds. After a kill, the same command resumes.

    Repeat --speaker, --method, --minutes, --rate and --steps for each value. Without --speaker, the speakers
    are the test speakers of --corpus.
    """
    if not choices["speakers"] and choices["corpus"] is None:
        raise click.UsageError("Name the speakers with --speaker, or with --corpus and --splits.")
    extras.require("train", "A study")
    from vsr_train.study.plots import error_against_bytes, error_against_minutes
    from vsr_train.study.runner import run_study
    from vsr_train.study.summary import by_method
    from vsr_train.study.tables import tables

    with progress_bars() as on_progress:
        grid = by_method(run_study(_plan(**choices), out, cache, on_progress))
    text = tables(grid, "folds of the enrolment clips" if choices["cross_validate"] else "the test clips")
    write_file(out / "tables.md", text.encode())
    write_file(out / "minutes.png", error_against_minutes(grid))
    write_file(out / "bytes.png", error_against_bytes(grid))
    show(f"{text}\nWrote tables.md, minutes.png and bytes.png in {out}.")


def _plan(backbone: str | None, speakers: tuple[Path, ...], seeds: int, **choices: Any) -> Any:
    from vsr_train.backbones.backbone import load_backbone
    from vsr_train.data.corpus import Corpus
    from vsr_train.study.runner import Study
    from vsr_train.study.speakers import speaker_in, speakers_held_out_of

    folder, word_times, splits = (choices.pop(name) for name in ("corpus", "word_times", "splits"))
    corpus = (
        None if folder is None else Corpus(folder=folder, labels=None, word_times=word_times, splits=splits)
    )
    people = [speaker_in(one, with_test=not choices["cross_validate"]) for one in speakers]
    if corpus is not None and not people:
        people = speakers_held_out_of(corpus)
    choices |= {name: choices[name] or (None,) for name in ("minutes", "steps")}
    return Study(load_backbone(backbone), people, seeds=range(seeds), corpus=corpus, **choices)

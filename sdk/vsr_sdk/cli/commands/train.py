from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vsr_runtime import extras
from vsr_runtime.errors import GrammarError
from vsr_runtime.text.text_file import read_text
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show, show_scores

if TYPE_CHECKING:
    from vsr_train.training.settings import TrainingSettings

_ITS_OWN = "the network's own"


@click.command()
@options.video
@options.labels
@options.word_times
@options.splits
@click.option("--grammar", type=options.PATH, help="A file with the backbone's default grammar.")
@click.option(
    "--network",
    type=click.Choice(["tiny", "grid", "lrw", "conformer", "conformer-small"]),
    show_default="tiny",
)
@click.option(
    "--recipe",
    type=click.Choice(["grid", "general"]),
    show_default="chosen by the corpus",
    help="grid is for a corpus of one sentence pattern.",
)
@click.option("--init", metavar="BACKBONE", help="Start from this backbone's network and weights.")
@click.option(
    "--tokenizer", type=options.PATH, metavar="DIR", help="Write this SentencePiece model's sub-words."
)
@click.option(
    "--llm", metavar="MODEL", help="Fit a projector from --init's encoder into this language model."
)
@click.option("--steps", type=click.IntRange(1), show_default=_ITS_OWN)
@click.option(
    "--batch", type=click.IntRange(1, 100_000), show_default=_ITS_OWN, help="Clips, over all processes."
)
@click.option("--learning-rate", type=click.FloatRange(0, 1, min_open=True), show_default=_ITS_OWN)
@options.cropped
@options.seed
@options.cache
@click.option("--out", type=options.PATH, required=True, metavar="BACKBONE", help="The folder to write.")
@options.force
def train(
    grammar: Path | None, network: str | None, init: str | None, out: Path, force: bool, **rest: Any
) -> None:
    """Train a backbone on a labelled folder, GRID or LRW. After a kill, the same command resumes."""
    llm, tokenizer = rest["llm"], rest["tokenizer"]
    if network and init:
        raise click.UsageError("--init brings its own network. Drop --network.")
    if llm and (network or tokenizer):
        raise click.UsageError("--llm uses the encoder of --init as it is. Drop --network and --tokenizer.")
    extras.require("train", "Training")
    from vsr_train.backbones.backbone import load_backbone
    from vsr_train.backbones.subword_files import read_subwords
    from vsr_train.data.corpus import Corpus
    from vsr_train.recipes.presets import PRESETS, RECIPES, preset_of
    from vsr_train.training.run import TrainingJob, train_backbone

    start = load_backbone(init) if init or llm else None
    preset = PRESETS[network or "tiny"] if start is None else preset_of(start.config.network, bool(llm))
    preset = replace(preset, recipe=RECIPES.get(rest["recipe"], preset.recipe))
    corpus = Corpus(
        folder=rest["video"], labels=rest["labels"], word_times=rest["word_times"], splits=rest["splits"]
    )
    job = TrainingJob(
        corpus=corpus,
        settings=_adjusted(preset, rest),
        grammar=read_text(grammar, GrammarError) if grammar else None,
        cropped=rest["cropped"],
        init=start,
        cache=rest["cache"],
        subwords=tokenizer and read_subwords(tokenizer),
        llm=llm,
    )
    try:
        with progress_bars() as on_progress:
            report = train_backbone(job, out, force, on_progress)
    except GrammarError as error:
        raise GrammarError(f"{grammar or f'the grammar of {init}'}: {error}") from error
    if report is not None:
        show_scores({"validation": report.validation}, by_position=True)
        show(f"Wrote {out}, trained on {report.clips} clips; {len(report.left_out)} left out.")


def _adjusted(preset: "TrainingSettings", given: dict[str, Any]) -> "TrainingSettings":
    changes = {name: given[name] for name in ("steps", "learning_rate", "seed") if given[name] is not None}
    return replace(
        preset,
        augmentation=replace(preset.augmentation, size=given["batch"] or preset.augmentation.size),
        **changes,
    )

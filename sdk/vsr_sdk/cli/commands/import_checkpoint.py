from pathlib import Path

import click

from vsr_runtime import extras
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show


@click.command("import")
@click.argument("checkpoint")
@click.option("--tokenizer", type=options.PATH, metavar="DIR", help="Auto-AVSR's folder spm/unigram.")
@click.option("--lm", metavar="FILE", help="A language model to fuse, such as lm_en_subword's model.pth.")
@click.option("--out", type=options.PATH, required=True, metavar="BACKBONE", help="The folder to write.")
@options.force
def import_checkpoint(
    checkpoint: str, tokenizer: Path | None, lm: str | None, out: Path, force: bool
) -> None:
    """Make a backbone of an Auto-AVSR checkpoint.

    CHECKPOINT is a file, a Hugging Face owner/name[/file], or lrs3-19.1. That name downloads the checkpoint
    of 19.1% WER with its language model and tokenizer: 1.2 GB, for non-commercial use only.
    """
    extras.require("train", "Import")
    from vsr_train.backbones import auto_avsr, download, published

    with progress_bars() as on_progress:
        report = auto_avsr.import_checkpoint(checkpoint, tokenizer, out, force, lm, on_progress)
    show(
        f"Wrote {out}: {report.parameters:,} parameters, from all {report.tensors} tensors of the checkpoint."
    )
    if report.lm_parameters:
        show(f"Its language model has {report.lm_parameters:,} more.")
    if checkpoint in published.PUBLISHED:
        show(f"The downloads are in {download.download_folder()}. The backbone does not need them.")
    show(f"The weights' terms are yours to check: see {out / 'MODEL_CARD.md'}.")

from pathlib import Path

import click

from vsr_runtime import extras
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show


@click.command("import")
@click.argument("checkpoint")
@click.option(
    "--tokenizer", type=options.PATH, required=True, metavar="DIR", help="Auto-AVSR's folder spm/unigram."
)
@click.option("--out", type=options.PATH, required=True, metavar="BACKBONE", help="The folder to write.")
@options.force
def import_checkpoint(checkpoint: str, tokenizer: Path, out: Path, force: bool) -> None:
    """Make a backbone of an Auto-AVSR checkpoint: a file, or a Hugging Face owner/name[/file]."""
    extras.require("train", "Import")
    from vsr_train.backbones import auto_avsr

    report = auto_avsr.import_checkpoint(checkpoint, tokenizer, out, force)
    show(
        f"Wrote {out}: {report.parameters:,} parameters, from all {report.tensors} tensors of the checkpoint."
    )
    show(f"The weights' terms are yours to check: see {out / 'MODEL_CARD.md'}.")

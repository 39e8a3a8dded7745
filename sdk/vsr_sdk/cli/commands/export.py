from pathlib import Path
from typing import Any, get_args

import click

from vsr_runtime import extras
from vsr_runtime.formats.manifest import Precision
from vsr_runtime.inference.backends import tensorrt_library
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.commands.build import build_and_show
from vsr_sdk.cli.terminal import progress_bars, show, show_scores


@click.command()
@options.backbone
@click.option("--out", type=options.PATH, required=True, metavar="ENGINE", help="The engine folder to write.")
@click.option("--method", help="The methods to make slots for, joined with +. Or all, or none.")
@click.option("--precision", type=click.Choice(get_args(Precision)), default="fp32")
@click.option("--calibrate", type=options.PATH, metavar="DIR", help="Real clips, which INT8 needs.")
@click.option(
    "--prompt", "prompts", type=options.PATH, multiple=True, help="A user to calibrate with. Repeat it."
)
@click.option("--tensorrt", is_flag=True, help="Also build the TensorRT plan.")
@options.force
def export(out: Path, tensorrt: bool, force: bool, **job: Any) -> None:
    """Compile a backbone to an ONNX engine, and check it against PyTorch."""
    extras.require("train", "Export")
    if tensorrt:
        tensorrt_library.check_installed()
    from vsr_export.engine_folder import ExportJob, export_engine

    with progress_bars() as on_progress:
        report = export_engine(ExportJob(**job), out, force, on_progress)
    manifest = report.manifest
    show(f"Wrote {out}: {manifest.backbone} in {manifest.precision}, with slots for {manifest.method}.")
    show(f"Largest difference of float32 from PyTorch: {report.difference:.1e}")
    for one in report.conversions:
        show(
            f"{one.form}: a drift of {one.drift.divergence:.1e} nats, and {one.drift.changed:.1%} of best "
            f"tokens changed. {one.in_float} of {one.layers} layers were too sensitive, and stay in float."
        )
    if report.scores:
        show("On the calibration clips, with no prompt:")
        show_scores(dict(zip(("fp32", manifest.precision), report.scores, strict=True)))
    elif report.conversions:
        where = "clips without labels" if job["calibrate"] else "a test pattern"
        show(f"That is on {where}. For the change in WER, give --calibrate labelled clips.")
    if not manifest.confidence:
        show("Its confidences are not calibrated. `vsr-sdk calibrate` fits them to labelled clips.")
    if tensorrt:
        build_and_show(out)

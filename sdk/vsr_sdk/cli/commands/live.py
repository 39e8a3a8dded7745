import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click

from vsr_runtime.decoding.transcript import Update, for_display
from vsr_runtime.vision.frames import Region
from vsr_sdk.cli.camera import frames_of
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.results import as_json, note_on
from vsr_sdk.cli.terminal import one_line, printable, show


@click.command()
@click.option("--camera", default="0", help="A camera's number or device, or a video file to play as one.")
@options.reader
@options.region
@options.fps
@options.output_format
def live(
    camera: str, output_format: str, region: Region | None, fps: float | None, **reader_options: Any
) -> None:
    """Caption a camera in the terminal, until Ctrl+C."""
    reader = options.ReaderOptions(**reader_options).open()
    reader.warmup()
    stream = reader.start_stream(region=region, partials=output_format == "json" or sys.stderr.isatty())
    show("Watching. Face the camera and speak. Ctrl+C stops.", err=True)
    try:
        with suppress(KeyboardInterrupt):
            for frame, timestamp in frames_of(camera, fps):
                _show(stream.push(frame, timestamp), output_format)
    finally:
        _show(stream.close(), output_format)


def _show(updates: Iterable[Update], output_format: str) -> None:
    for update in updates:
        if output_format == "json":
            show(as_json(update))
            continue
        click.echo("\r\x1b[K" * sys.stderr.isatty(), nl=False, err=True)
        if update.kind == "partial":
            click.echo(
                printable(f"{for_display(update)} ...")[1 - shutil.get_terminal_size().columns :],
                nl=False,
                err=True,
            )
        elif update.text:
            sure = f"  ({update.confidence:.0%})" if update.calibrated and sys.stdout.isatty() else ""
            show(one_line(for_display(update)) + sure)
        else:
            show(f"[{note_on(update)}]", err=True)

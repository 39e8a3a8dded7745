from pathlib import Path

import click

from vsr_runtime.formats.atomic import check_file_target, write_file
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.vision.contact_sheet import contact_sheet, encode_picture
from vsr_runtime.vision.extract import naming, track_mouths
from vsr_runtime.vision.frames import FrameOptions, Region
from vsr_runtime.vision.gaps import require_face
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show


@click.command()
@click.argument("video", type=options.PATH)
@options.engine
@click.option(
    "--out", type=options.PATH, show_default="<video's name>-lips.png", help="A .png or .jpg to write."
)
@options.region
@options.fps
@options.force
def crop(
    video: Path, engine: str | None, out: Path | None, region: Region | None, fps: float | None, force: bool
) -> None:
    """Save a picture of the mouth crops that the model sees, with unreadable ones marked."""
    out = out or Path(f"{video.stem}-lips.png")
    check_file_target(out, force)
    spec = read_manifest(find_engine(engine)).crop
    with naming(video):
        tracked = list(track_mouths(video, spec, FrameOptions(region=region, fps=fps)))
        require_face(tracked)
    write_file(out, encode_picture(contact_sheet(tracked, spec), out), force)
    unreadable = sum(look.problem is not None for look in tracked)
    show(f"Wrote {out}: {len(tracked)} crops of {spec}, {unreadable} of them unreadable.")

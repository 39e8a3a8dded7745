from collections.abc import Sequence
from pathlib import Path

import click
import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import OutputError
from vsr_runtime.formats.atomic import check_file_target, write_file
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.limits import FPS
from vsr_runtime.vision.extract import naming, track_mouths
from vsr_runtime.vision.frames import FrameOptions, Region
from vsr_runtime.vision.gaps import require_face
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show

_COLUMNS = 15
_CAPTION_HEIGHT = 16
_WHITE, _RED = (255, 255, 255), (80, 80, 255)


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
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise OutputError(f"{out}: name a .png or .jpg file.")
    check_file_target(out, force)
    spec = read_manifest(find_engine(engine)).crop
    with naming(video):
        tracked = list(track_mouths(video, spec, FrameOptions(region=region, fps=fps)))
        require_face(tracked)
    write_file(out, cv2.imencode(out.suffix, _contact_sheet(tracked, spec))[1].tobytes(), force)
    unreadable = sum(frame.problem is not None for frame in tracked)
    show(f"Wrote {out}: {len(tracked)} crops of {spec}, {unreadable} of them unreadable.")


def _contact_sheet(mouth_frames: Sequence[MouthFrame], spec: CropSpec) -> Pixels:
    """Every crop in order, in BGR. Under each is its time, or in red why it cannot be read."""
    height, width, count = spec.height + _CAPTION_HEIGHT, spec.width + 2, len(mouth_frames)
    sheet = np.zeros((-(-count // _COLUMNS) * height, min(count, _COLUMNS) * width, 3), np.uint8)
    for index, mouth_frame in enumerate(mouth_frames):
        mouth, problem = mouth_frame.mouth, mouth_frame.problem
        top, left = index // _COLUMNS * height, index % _COLUMNS * width + 1
        if mouth is not None:
            sheet[top : top + spec.height, left : left + spec.width] = np.atleast_3d(mouth.pixels)[..., ::-1]
        caption = problem.name.lower().replace("_", " ") if problem else f"{index / FPS:.2f} s"
        corner, colour = (left, top + height - 4), _RED if problem else _WHITE
        cv2.putText(sheet, caption, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)
    return sheet

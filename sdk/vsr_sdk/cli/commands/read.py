from contextlib import closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from vsr_runtime.decoding.subtitles import to_srt, to_vtt
from vsr_runtime.decoding.transcript import Transcript
from vsr_runtime.errors import VsrError
from vsr_runtime.vision.frames import Region
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.results import as_json, notes_on
from vsr_sdk.cli.terminal import one_line, show
from vsr_sdk.cli.workers import can_fork, forked_map

_SUBTITLES = {"srt": to_srt, "vtt": to_vtt}


@click.command()
@click.argument("videos", nargs=-1, required=True, type=options.PATH)
@options.reader
@options.region
@options.fps
@options.cropped
@click.option("--format", "output_format", type=click.Choice(["text", "json", *_SUBTITLES]), default="text")
def read(
    videos: tuple[Path, ...],
    output_format: str,
    region: Region | None,
    fps: float | None,
    cropped: bool,
    **reader_options: Any,
) -> None:
    """Read the lips in each video. A bad file is reported, and the rest go on."""
    if output_format in _SUBTITLES and len(videos) > 1:
        raise click.UsageError("Subtitles belong to one video. Name one at a time.")
    reader = options.ReaderOptions(**reader_options).open()

    def attempt(video: Path) -> Transcript | VsrError:
        try:
            return reader.read(video, region=region, fps=fps, cropped=cropped)
        except VsrError as error:
            return error

    failed, named = False, len(videos) > 1
    forks = can_fork(len(videos), reader.backend)
    with closing(forked_map(attempt, videos) if forks else (attempt(one) for one in videos)) as results:
        counted = tqdm(videos, desc="reading", disable=None if named else True, leave=False)
        for video, result in zip(counted, results, strict=True):
            if isinstance(result, VsrError):
                show(f"Error: {one_line(result)}", err=True)
                failed = True
            else:
                _show(result, video, output_format, named)
    if failed:
        raise SystemExit(1)


def _show(result: Transcript, video: Path, output_format: str, named: bool) -> None:
    if output_format == "json":
        show(as_json(result, file=str(video)))
        return
    for note in notes_on(result):
        show(one_line(f"{video}: {note}"), err=True)
    if output_format in _SUBTITLES:
        show(_SUBTITLES[output_format](result), encoding="utf-8")
        return
    for text in [one.text for one in result.utterances if one.text] or [result.text]:
        show(f"{one_line(video)}\t{one_line(text)}" if named else one_line(text))

"""Crops many clips on every core, and names each one that cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

from vsr_runtime.errors import VsrError
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.threads import clip_map

Cropped = TypeVar("Cropped")


def crop_many(
    clips: Sequence[LabelledClip],
    crop: Callable[[LabelledClip], Cropped],
    on_progress: OnProgress,
    left_out: list[LeftOut] | None = None,
    stage: str = "cropping",
    outcome: str = "left out",
) -> Iterator[tuple[LabelledClip, Cropped]]:
    """In order. A clip for which `crop` raises a `VsrError` is reported, and added to `left_out`."""

    def attempt(clip: LabelledClip) -> Cropped | LeftOut:
        try:
            return crop(clip)
        except VsrError as error:
            return clip.left_out(error)

    with closing(clip_map.get()(attempt, clips)) as results:
        for done, (clip, result) in enumerate(zip(clips, results, strict=True), start=1):
            if isinstance(result, LeftOut):
                if left_out is not None:
                    left_out.append(result)
                on_progress(Progress(stage, done, len(clips), f"{outcome} {result}"))
            else:
                yield clip, result
                on_progress(Progress(stage, done, len(clips)))

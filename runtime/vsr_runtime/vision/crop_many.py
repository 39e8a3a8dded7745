"""Crops many clips on every core, and names each one that cannot be used."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from vsr_runtime.errors import VsrError
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.threads import submit

Cropped = TypeVar("Cropped")
_MAX_THREADS = 8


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

    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    # In chunks, so that a slow consumer does not leave a whole corpus waiting in memory.
    chunks = (clips[at : at + 8 * threads] for at in range(0, len(clips), 8 * threads))
    pool = ThreadPoolExecutor(threads)
    try:
        results = chain.from_iterable(
            (one.result() for one in [submit(pool, attempt, clip) for clip in chunk]) for chunk in chunks
        )
        for done, (clip, result) in enumerate(zip(clips, results, strict=True), start=1):
            if isinstance(result, LeftOut):
                if left_out is not None:
                    left_out.append(result)
                on_progress(Progress(stage, done, len(clips), f"{outcome} {result}"))
            else:
                yield clip, result
                on_progress(Progress(stage, done, len(clips)))
    finally:
        pool.shutdown(cancel_futures=True)

"""The usable clips of an enrolment, cropped as the runtime will crop them, within its limits."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vsr_runtime.errors import EnrolmentError, LabelError
from vsr_runtime.limits import FPS, MAX_TAKES, MIN_TAKES
from vsr_runtime.progress import OnProgress
from vsr_runtime.streaming.takes import checked_speech
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import lips_of
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import CropSpec, LipClip

MAX_MINUTES = 100
_TOO_MUCH = f"the limit is {MAX_TAKES} clips and {MAX_MINUTES} minutes. A few minutes will do."
_LISTED = 10


@dataclass(frozen=True, eq=False)
class Recording:
    label: LabelledClip
    lips: LipClip


@dataclass(frozen=True)
class Clips:
    """Labelled clips that are still to be cropped."""

    labels: Sequence[LabelledClip]
    left_out: Sequence[LeftOut] = ()
    frames: Mapping[Path, Any] = field(default_factory=dict)
    """What the caller gave in memory, by its label's stand-in path."""

    def __post_init__(self) -> None:
        if len(self.labels) > MAX_TAKES:
            raise EnrolmentError(_TOO_MUCH)
        people = {label.speaker.casefold(): label.speaker for label in self.labels if label.speaker}
        if len(people) > 1:
            first, second, *_ = people.values()
            raise EnrolmentError(
                f"the speaker column names {len(people)} people, such as {first!r} and {second!r}. "
                "A prompt is one person's: enrol each from their own clips."
            )

    @classmethod
    def of_pairs(cls, pairs: Iterable[tuple[Any, str]]) -> "Clips":
        labels, frames = [], {}
        for number, pair in enumerate(pairs if isinstance(pairs, Iterable) else [pairs], start=1):
            if not (
                isinstance(pair, tuple | list)
                and len(pair) == 2
                and isinstance(pair[1], str)
                and spoken_words(pair[1])
            ):
                raise LabelError(
                    f"enroll takes a folder or (frames, text) pairs, and number {number} is no such pair."
                )
            if number > MAX_TAKES:
                raise EnrolmentError(_TOO_MUCH)
            path = Path(pair[0] if isinstance(pair[0], str | os.PathLike) else f"take {number}")
            labels.append(LabelledClip(path, pair[1], spoken_words(pair[1])))
            frames[path] = pair[0]
        return cls(labels, frames=frames)

    def crop(
        self,
        labels: Sequence[LabelledClip],
        spec: CropSpec,
        cropped: bool,
        left_out: list[LeftOut],
        on_progress: OnProgress,
    ) -> list[Recording]:
        def lips(label: LabelledClip) -> LipClip:
            options = FrameOptions(span=label.span, cropped=cropped)
            clip = lips_of(self.frames.get(label.path, label.path), spec, options)
            checked_speech(clip)
            return clip

        recordings, frames = [], 0
        for label, clip in crop_many(labels, lips, on_progress, left_out):
            recordings.append(Recording(label, clip))
            if (frames := frames + len(clip)) > MAX_MINUTES * 60 * FPS:
                raise EnrolmentError(_TOO_MUCH)
        return recordings


def require_enough(count: int, left_out: Sequence[LeftOut]) -> None:
    if count < MIN_TAKES:
        raise EnrolmentError(
            f"enrolment needs at least {MIN_TAKES} usable clips, to learn from and to check itself on, "
            f"and has {count}. Record 20 to 30 sentences.{listed(left_out)}"
        )


def listed(problems: Sequence[LeftOut]) -> str:
    more = f"\n  and {len(problems) - _LISTED} more" if len(problems) > _LISTED else ""
    return "".join(f"\n  {problem}" for problem in problems[:_LISTED]) + more

"""The usable clips of an enrolment folder, within its limits."""

from collections.abc import Sequence
from pathlib import Path

from vsr_runtime.errors import EnrolmentError, VideoError
from vsr_runtime.limits import FPS, MAX_TAKE_SECONDS, MAX_TAKES, MIN_TAKES
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.text.labels import LabelledClip, LeftOut, read_labels
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.footage import Footage, read_footage
from vsr_train.data.loading import load_takes
from vsr_train.data.takes import Take
from vsr_train.data.transcribe.labelling import with_heard_labels

MAX_MINUTES = 100
_LISTED = 10


def load_clips(
    folder: Path, labels: Path | None, whisper: str | None, backbone: Backbone, on_progress: OnProgress
) -> tuple[list[Take], list[LeftOut], set[str]]:
    """The takes, the clips left out, and the names of the takes that `whisper` labelled."""
    if whisper is None:
        clips, unpaired = read_labels(folder, labels)
    else:
        clips, unpaired = with_heard_labels(
            folder, labels, whisper, backbone.grammar, MAX_MINUTES, on_progress
        )
    too_much = f"{folder}: the limit is {MAX_TAKES} clips and {MAX_MINUTES} minutes. A few minutes will do."
    if len(clips) > MAX_TAKES:
        raise EnrolmentError(too_much)
    require_enough(len(clips), unpaired, folder)
    network, frames = backbone.config.network, []

    def footage_of(clip: LabelledClip) -> Footage:
        footage = read_footage(clip.path, network.crop, clip.span)
        if len(footage) > MAX_TAKE_SECONDS * FPS:
            raise VideoError(f"enrolment takes clips of up to {MAX_TAKE_SECONDS} s. Cut it into sentences.")
        frames.append(len(footage))
        return footage

    def within_limit(progress: Progress) -> None:
        if sum(frames) > MAX_MINUTES * 60 * FPS:
            raise EnrolmentError(too_much)
        on_progress(progress)

    takes, left_out = load_takes(clips, unpaired, backbone, footage_of, within_limit)
    return takes, left_out, {clip.name for clip in clips if clip.model_labelled}


def require_enough(count: int, left_out: Sequence[LeftOut], folder: Path) -> None:
    if count < MIN_TAKES:
        raise EnrolmentError(
            f"{folder}: enrolment needs at least {MIN_TAKES} usable clips, to learn from and to check itself "
            f"on, and has {count}. Record 20 to 30 sentences.{listed(left_out)}"
        )


def listed(problems: Sequence[LeftOut]) -> str:
    more = f"\n  and {len(problems) - _LISTED} more" if len(problems) > _LISTED else ""
    return "".join(f"\n  {problem}" for problem in problems[:_LISTED]) + more

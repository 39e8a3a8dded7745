"""The clips and prompts that an engine is calibrated on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from vsr_calibration.drift import Sample
from vsr_runtime.errors import VideoError
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.manifest import Manifest
from vsr_runtime.formats.prompt_file import Prompt, fill_slots
from vsr_runtime.formats.scores import Score
from vsr_runtime.inference.backends.probe import moving_pattern, random_tensors
from vsr_runtime.limits import FPS
from vsr_runtime.progress import OnProgress
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.labels import LabelledClip, pair_labels
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.movement import is_still

_MOST_CLIPS, _FEWEST_CLIPS = 32, 3
_LONGEST_FRAMES = 10 * FPS
# About the size of the changes that enrolment makes.
_STAND_IN_STRENGTH = 0.5


@dataclass(frozen=True)
class CalibrationClip:
    lips: LipClip
    words: tuple[str, ...] | None


def read_clips(folder: Path, spec: CropSpec, on_progress: OnProgress) -> list[CalibrationClip]:
    """An even spread of the folder's videos. They need no labels."""
    labelled, _, unlabelled = pair_labels(folder, None)
    videos = sorted(
        [*labelled, *(LabelledClip(path, "", ()) for path in unlabelled)], key=lambda one: one.path
    )

    def crop(video: LabelledClip) -> CalibrationClip:
        if is_still(lips := extract_lips(video.path, spec, FrameOptions(span=video.span))):
            raise VideoError("the mouth does not move.")
        return CalibrationClip(lips, video.words or None)

    spread = videos[:: max(-(-len(videos) // _MOST_CLIPS), 1)]
    clips = [clip for _, clip in crop_many(spread, crop, on_progress)]
    if len(clips) < _FEWEST_CLIPS:
        raise VideoError(
            f"{folder}: calibration needs at least {_FEWEST_CLIPS} clips of speech, and has {len(clips)}. "
            "Give it 20 or more, of several people."
        )
    return clips


def samples_for(
    manifest: Manifest, clips: Sequence[CalibrationClip], prompts: Sequence[Prompt]
) -> list[Sample]:
    """The clips take turns with no prompt, a random one for users yet to come, and each real one."""
    users = [
        fill_slots(manifest.slots, {}),
        fill_slots(manifest.slots, random_tensors(manifest.slots, _STAND_IN_STRENGTH)),
    ]
    users += [prompt.graph_inputs(manifest.backbone, manifest.slots) for prompt in prompts]
    crops = [clip.lips.crops[:_LONGEST_FRAMES] for clip in clips] or [
        moving_pattern(3 * FPS, manifest.crop.shape)
    ]
    turns = zip(range(max(len(crops), len(users))), cycle(crops), cycle(users), strict=False)
    return [Sample(own, user) for _, own, user in turns]


def score_on(engine: Path, clips: Sequence[CalibrationClip]) -> Score | None:
    """None if no clip has a label."""
    if not (truths := [clip.words for clip in clips if clip.words]):
        return None
    reader = Recognizer(engine, backend="cpu")
    return score(truths, [spoken_words(reader.read(clip.lips).text) for clip in clips if clip.words])

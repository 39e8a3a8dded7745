"""Labelled clips to takes: spell-checked first, then cropped, with each unusable one named."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vsr_runtime.decoding.alignment import frames_needed
from vsr_runtime.enrolment.recordings import Recording
from vsr_runtime.errors import LabelError
from vsr_runtime.limits import FPS, MAX_FRAMES
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.vision.crop_many import crop_many
from vsr_train.backbones.backbone import Model
from vsr_train.data.footage import Footage, HeldFootage
from vsr_train.data.training_clip import TrainingClip


def load_takes(
    clips: Sequence[LabelledClip],
    unpaired: Sequence[LeftOut],
    model: Model,
    footage_of: Callable[[LabelledClip], Footage],
    on_progress: OnProgress,
) -> tuple[list[TrainingClip], list[LeftOut]]:
    left_out, spellable = list(unpaired), []
    for clip in clips:
        try:
            check_text(clip, model)
            spellable.append(clip)
        except LabelError as error:
            left_out.append(clip.left_out(error))
    for problem in left_out:
        on_progress(Progress(stage="cropping", done=0, total=len(spellable), note=f"left out {problem}"))

    def load(clip: LabelledClip) -> TrainingClip:
        footage = footage_of(clip)
        check_text(clip, model, len(footage))
        return _take(clip, footage)

    return [take for _, take in crop_many(spellable, load, on_progress, left_out)], left_out


def check_text(clip: LabelledClip, model: Model, frames: int = MAX_FRAMES) -> None:
    model.text_tokenizer.encode(clip.words)
    tokens = model.tokenizer.encode(clip.words)
    if len(tokens) > 1 and model.network.config.output == "class":
        raise LabelError("this network reads one word a clip, and the label has several. Cut the clip up.")
    if frames_needed(tokens) > frames:
        raise LabelError(f"its label is too long to be said in {frames / FPS:.1f} s. Check the label.")


def take_of(recording: Recording) -> TrainingClip:
    return _take(replace(recording.label, word_times=None), HeldFootage.of(recording.lips))


def _take(clip: LabelledClip, footage: Footage) -> TrainingClip:
    frames, spans = len(footage), None
    if clip.word_times is not None:
        spans = (np.array(clip.word_times) - footage.start) * FPS
        if len(spans) != len(clip.words) or spans[0, 1] <= 0 or spans[-1, 0] >= frames:
            raise LabelError("its word times do not fit the part of the clip that shows the face.")
        spans = spans.clip(0, frames)
    return TrainingClip(
        name=clip.name, footage=footage, words=clip.words, speaker=clip.speaker, spans=spans, text=clip.text
    )

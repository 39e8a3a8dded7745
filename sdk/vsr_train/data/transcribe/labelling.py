"""Gives the clips that have no text the labels that Whisper hears in them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vsr_runtime.errors import LabelError, VideoError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, LeftOut, labelled, pair_labels
from vsr_runtime.text.markup import label_text
from vsr_train.data.transcribe.heard_file import next_file, read_heard, write_heard
from vsr_train.data.transcribe.sound import RATE, between, read_sound, split_at_pauses
from vsr_train.data.transcribe.whisper import Whisper
from vsr_train.hardware import explaining_out_of_memory

_STAGE = "transcribing"


def with_heard_labels(
    folder: Path,
    labels: Path | None,
    model: str,
    grammar: Grammar | None,
    minutes: float,
    on_progress: OnProgress,
) -> tuple[list[LabelledClip], list[LeftOut]]:
    """The user's own labels come first. A clip is listened to once, and its saved label holds after that."""
    clips, left_out, unlabelled = pair_labels(folder, labels)
    saved = read_heard(folder, unlabelled)
    if new := [video for video in unlabelled if video not in saved]:
        left_out += _listen(new, next_file(folder), model, grammar, 60 * minutes, on_progress)
    for video, rows in read_heard(folder, unlabelled).items():
        for row in rows:
            stretch = LabelledClip(video, "", (), span=row.span)
            try:
                if not row.text:
                    raise LabelError(
                        f"{row.doubt or 'it has no text'}. To use it, write its text in {row.place}."
                    )
                clip = labelled(video, label_text(row.text))
                clips.append(replace(clip, span=row.span, model_labelled=True))
            except LabelError as error:
                left_out.append(stretch.left_out(error))
    return clips, left_out


@explaining_out_of_memory("transcription", "Give --transcribe a smaller model")
def _listen(
    videos: Sequence[Path],
    out: Path,
    model: str,
    grammar: Grammar | None,
    seconds: float,
    on_progress: OnProgress,
) -> list[LeftOut]:
    stretches, left_out = [], []
    for video in videos:
        try:
            sound = read_sound(video, seconds)
            if not (spans := split_at_pauses(sound)):
                raise VideoError("the clip has no label, and no speech is heard in it. Write its text.")
        except VideoError as error:
            left_out.append(LeftOut.because(video, error))
            continue
        seconds -= len(sound) / RATE
        stretches += [(video, span, between(sound, span)) for span in spans]
    if not stretches:
        return left_out
    check_file_target(out, force=False)
    on_progress(Progress(stage=_STAGE, done=0, total=len(stretches), note=f"opening {model}"))
    whisper, rows = Whisper(model, grammar), []
    for video, span, sound in stretches:
        rows.append((video, span, whisper.hear(sound)))
        on_progress(Progress(_STAGE, len(rows), len(stretches)))
    write_heard(out, rows, model)
    on_progress(
        Progress(
            stage=_STAGE,
            done=len(rows),
            total=len(rows),
            note=f"saved the model's labels in {out}, for you to correct",
        )
    )
    return left_out

"""`enroll`, which loads PyTorch only where it is installed, and only when it is called."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vsr_runtime import extras
from vsr_runtime.enrolment import run
from vsr_runtime.enrolment.learner import DeviceLearner, Learner
from vsr_runtime.enrolment.recordings import MAX_MINUTES, Clips
from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.errors import BackboneError, EnrolmentError, LabelError, MissingExtraError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.progress import OnProgress, quietly
from vsr_runtime.recognizer import open_prompt
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels

PathLike = str | os.PathLike[str]
DEFAULT_WHISPER = "openai/whisper-small"


def enroll(
    video: PathLike | Iterable[tuple[Any, str]],
    out: PathLike = "prompt.npz",
    *,
    labels: PathLike | None = None,
    backbone: PathLike | None = None,
    engine: PathLike | None = None,
    method: str | None = None,
    resume: PathLike | None = None,
    text: PathLike | None = None,
    not_commands: PathLike | None = None,
    cropped: bool = False,
    transcribe: bool | PathLike = False,
    seed: int = 0,
    force: bool = False,
    on_progress: OnProgress | None = None,
) -> EnrolmentReport:
    """Learns one person, and writes their prompt file. Own phrases need no PyTorch, and sentences do.

    Args:
        video: A folder of labelled clips, or `(frames, text)` pairs with anything that `Recognizer.read`
            takes.
        out: The prompt file to write.
        labels: A CSV, TSV or JSON Lines file, in place of the folder's `metadata.csv`.
        backbone: A folder or a built-in name.
        engine: Enrol for this engine. It finds its backbone, unless that has moved.
        method: What to tune, such as "add+pad+cat".
        resume: A prompt to go on from.
        text: A file with more of the user's own words and sentences.
        not_commands: A folder of this person's talk, chewing and yawns, for their phrases to reject.
        cropped: The clips are already aligned mouth crops.
        transcribe: Label clips without a text from their sound, with Whisper or the model that this names.
        seed: For the tuning.
        force: Replace `out`.
        on_progress: Called with each `Progress`.

    Raises:
        EnrolmentError: The prompt would not help. Nothing is written.
        LabelError, PromptError, OutputError, MissingExtraError
    """
    check_file_target(Path(out), force)
    on_progress, is_folder = on_progress or quietly, isinstance(video, str | os.PathLike)
    if not is_folder and (labels or transcribe):
        raise LabelError("(frames, text) pairs carry their own texts. Drop labels and transcribe.")
    if not isinstance(not_commands, str | os.PathLike | None):
        raise LabelError("not_commands is a folder. For frames in memory, use PhraseBook.add_other.")
    learner = _learner(backbone, engine, method, resume, text, seed)
    try:
        if isinstance(video, str | os.PathLike):
            clips = _labelled(Path(video), Path(labels) if labels else None, transcribe, learner, on_progress)
        else:
            clips = Clips.of_pairs(video)
        job = run.EnrolmentJob(clips, learner, Path(not_commands) if not_commands else None, cropped)
        return run.enroll(job, Path(out), force, on_progress)
    except EnrolmentError as error:
        if is_folder and not str(error).startswith(str(video)):
            raise EnrolmentError(f"{video}: {error}") from error
        raise


def _learner(
    backbone: PathLike | None,
    engine: PathLike | None,
    method: str | None,
    resume: PathLike | None,
    text: PathLike | None,
    seed: int,
) -> Learner:
    try:
        extras.require("train", "Tuning a prompt")
        from vsr_train.enrolment.learner import TuningLearner
        from vsr_train.enrolment.target import find_target

        return TuningLearner(
            find_target(backbone, engine, method, resume), seed=seed, text=Path(text) if text else None
        )
    except (MissingExtraError, BackboneError) as obstacle:  # a user's own phrases need neither
        if backbone or method or text:
            raise
        return DeviceLearner(engine, open_prompt(resume), obstacle)


def _labelled(
    folder: Path, labels: Path | None, transcribe: bool | PathLike, learner: Learner, on_progress: OnProgress
) -> Clips:
    if not transcribe:
        return Clips(*read_labels(folder, labels))
    extras.require("transcribe", "Labelling clips from their sound")
    from vsr_train.data.transcribe.labelling import with_heard_labels

    whisper = DEFAULT_WHISPER if transcribe is True else os.fspath(transcribe)
    grammar = Grammar(learner.rules) if learner.rules else None
    return Clips(*with_heard_labels(folder, labels, whisper, grammar, MAX_MINUTES, on_progress))

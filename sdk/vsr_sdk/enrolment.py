"""`enroll`, which loads PyTorch only when it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from vsr_runtime import extras
from vsr_runtime.progress import OnProgress, quietly

if TYPE_CHECKING:
    from vsr_train.enrolment.run import EnrolmentReport

PathLike = str | os.PathLike[str]
DEFAULT_WHISPER = "openai/whisper-small"


def enroll(
    video: PathLike,
    out: PathLike = "prompt.npz",
    *,
    labels: PathLike | None = None,
    backbone: PathLike | None = None,
    engine: PathLike | None = None,
    method: str | None = None,
    resume: PathLike | None = None,
    text: PathLike | None = None,
    transcribe: bool | PathLike = False,
    seed: int = 0,
    force: bool = False,
    on_progress: OnProgress | None = None,
) -> "EnrolmentReport":
    """Learn the person in a folder of labelled clips, and write their prompt file.

    Raises `EnrolmentError`, and writes nothing, where the prompt would not help.
    """
    extras.require("train", "Enrolment")
    from vsr_train.enrolment import run as enrolment
    from vsr_train.enrolment.target import find_target

    target = find_target(backbone, engine, method, resume)
    label_file, text_file = (None if path is None else Path(path) for path in (labels, text))
    whisper = DEFAULT_WHISPER if transcribe is True else os.fspath(transcribe) if transcribe else None
    job = enrolment.EnrolmentJob(Path(video), target, label_file, seed, text=text_file, whisper=whisper)
    return enrolment.enroll(job, Path(out), force, on_progress or quietly)

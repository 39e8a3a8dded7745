"""`enroll`, which loads PyTorch only if there are sentences to tune on."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vsr_runtime import extras
from vsr_runtime.enrolment import run
from vsr_runtime.enrolment.learner import DeviceLearner, Learner
from vsr_runtime.enrolment.recordings import MAX_MINUTES, Clips
from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.enrolment.script import mostly_repeats, script_of
from vsr_runtime.errors import BackboneError, EnrolmentError, LabelError, MissingExtraError, VsrError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.formats.manifest import BUILT_IN_ENGINES, find_engine, read_manifest
from vsr_runtime.inference.engine import built_in_for
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.recognizer import open_prompt
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels
from vsr_runtime.text.normalisation import spoken_words

if TYPE_CHECKING:
    from vsr_train.enrolment.target import Target

PathLike = str | os.PathLike[str]
DEFAULT_WHISPER = "openai/whisper-small"


def enroll(
    video: PathLike | Iterable[tuple[Any, str]],
    out: PathLike = "prompt.npz",
    *,
    labels: PathLike | None = None,
    backbone: PathLike | None = None,
    engine: PathLike | None = None,
    own_commands: bool | None = None,
    method: str | None = None,
    resume: PathLike | None = None,
    text: PathLike | None = None,
    not_commands: PathLike | None = None,
    cropped: bool = False,
    transcribe: bool | PathLike = False,
    seed: int = 0,
    force: bool = False,
    keep_corrections: bool | None = None,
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
        own_commands: True takes every text as an own command, and False as a sentence to tune on. By default,
            own commands are the texts outside the backbone's grammar or, if it has none, those that are
            repeated.
        method: What to tune, such as "add+pad+cat".
        resume: A prompt to go on from.
        text: A file with more of the user's own words and sentences.
        not_commands: A folder of this person's talk, chewing and yawns, for their phrases to reject.
        cropped: The clips are already aligned mouth crops.
        transcribe: Label clips without a text from their sound, with Whisper or the model that this names.
        seed: For the tuning.
        force: Replace `out`. Its corrections and other speech are kept. Where they cannot be, or the clips
            may be another person's, nothing is written.
        keep_corrections: True says that the clips are the same person's, and False gives the corrections up.
        on_progress: Called with each `Progress`.

    Raises:
        EnrolmentError: The prompt would do harm, or corrections would be lost. Nothing is written.
        LabelError, PromptError, OutputError, MissingExtraError
    """
    check_file_target(Path(out), force)
    on_progress, is_folder = on_progress or quietly, isinstance(video, str | os.PathLike)
    if not is_folder and (labels or transcribe):
        raise LabelError("(frames, text) pairs carry their own texts. Drop labels and transcribe.")
    if not isinstance(not_commands, str | os.PathLike | None):
        raise LabelError("not_commands is a folder. For frames in memory, use PhraseBook.add_other.")
    learners = _Learners(backbone, engine, method, resume, Path(text) if text else None, seed)
    try:
        if isinstance(video, str | os.PathLike):
            table = Path(labels) if labels else None
            clips = _labelled(Path(video), table, transcribe, learners.grammar, on_progress)
        else:
            clips = Clips.of_pairs(video)
        if own_commands is None and learners.is_asked_to_tune(clips):
            own_commands = False
        learner = learners.suited_to(clips, own_commands, on_progress)
        others = Path(not_commands) if not_commands else None
        return run.enroll(
            run.EnrolmentJob(clips, learner, others, cropped, own_commands, keep_corrections),
            Path(out),
            force,
            on_progress,
        )
    except EnrolmentError as error:
        if is_folder and not str(error).startswith(str(video)):
            raise EnrolmentError(f"{video}: {error}") from error
        raise


class _Learners:
    """Chooses between an engine, which is quick to start and learns own commands, and PyTorch."""

    def __init__(
        self,
        backbone: PathLike | None,
        engine: PathLike | None,
        method: str | None,
        resume: PathLike | None,
        text: Path | None,
        seed: int,
    ) -> None:
        self._target, self._earlier = (backbone, engine, method, resume), open_prompt(resume)
        self._backbone, self._method, self._text, self._seed = backbone, method, text, seed
        built_in = backbone is None or backbone in [folder.name for folder in BUILT_IN_ENGINES.iterdir()]
        self._engine = engine or (backbone or built_in_for(self._earlier) if built_in else None)
        if self._engine is None:
            extras.require("train", "Enrolling with a backbone's folder, in place of --engine,")
            config = self._tuning_target.backbone.config
            rules, output, tokens = config.grammar, config.network.output, config.tokens
        else:
            manifest = read_manifest(find_engine(self._engine))
            rules, output, tokens = manifest.grammar, manifest.output, manifest.tokens
        self.grammar = Grammar(rules) if rules else None
        self._classes = set(map(spoken_words, tokens)) if output == "class" else set()

    def is_asked_to_tune(self, clips: Clips) -> bool:
        """Repeats are no sign of commands beside options for tuning, or for a word classifier's own words."""
        are_classes = 2 * sum(label.words in self._classes for label in clips.labels) > len(clips.labels)
        return self.grammar is None and bool(self._method or self._text or are_classes)

    def suited_to(self, clips: Clips, own_commands: bool | None, on_progress: OnProgress) -> Learner:
        known = self._earlier.header.phrases if self._earlier else ()
        sentences = script_of(clips.labels, self.grammar, known, own_commands).sentences
        obstacle: VsrError | None = None
        if self._method and not sentences:
            note = "--method is not used: own commands need no tuning."
            on_progress(Progress("cropping", 0, len(clips.labels), note))
        if sentences or self._engine is None:
            try:
                target = self._tuning_target
                from vsr_train.enrolment.learner import TuningLearner

                return TuningLearner(target, seed=self._seed, text=self._text)
            except (MissingExtraError, BackboneError) as error:  # any own commands can still be learned
                if self._backbone or self._method:
                    raise
                hint = " To learn these texts as commands without it, add --own-commands."
                obstacle = type(error)(f"{error}{hint}") if mostly_repeats(sentences) else error
        return DeviceLearner(self._engine, self._earlier, obstacle, self._text)

    @cached_property
    def _tuning_target(self) -> "Target":
        extras.require("train", "Tuning a prompt")
        from vsr_train.enrolment.target import find_target

        return find_target(*self._target)


def _labelled(
    folder: Path,
    labels: Path | None,
    transcribe: bool | PathLike,
    grammar: Grammar | None,
    on_progress: OnProgress,
) -> Clips:
    if not transcribe:
        return Clips(*read_labels(folder, labels))
    extras.require("transcribe", "Labelling clips from their sound")
    from vsr_train.data.transcribe.labelling import with_heard_labels

    whisper = DEFAULT_WHISPER if transcribe is True else os.fspath(transcribe)
    return Clips(*with_heard_labels(folder, labels, whisper, grammar, MAX_MINUTES, on_progress))

"""Enrolment with PyTorch, which can tune a prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.enrolment.learner import Learner, Tuned
from vsr_runtime.enrolment.recordings import Recording, listed, require_enough
from vsr_runtime.enrolment.user_text import commonest, read_user_text, with_ngrams
from vsr_runtime.errors import EnrolmentError, LabelError, TrainingError
from vsr_runtime.evaluation.error_rates import compare
from vsr_runtime.formats.prompt_file import Prompt, PromptHeader
from vsr_runtime.formats.scores import Enrolment
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.text.labels import LeftOut
from vsr_train.data.loading import check_text, take_of
from vsr_train.data.training_clip import TrainingClip, seconds_of
from vsr_train.enrolment.heartbeat import at_every_pass
from vsr_train.enrolment.held_out_check import HeldOutCheck, tune_and_check
from vsr_train.enrolment.mismatch import find_mismatches
from vsr_train.enrolment.target import Target, values_of
from vsr_train.enrolment.tuning import Tuner, TuningSettings, default_tuning
from vsr_train.enrolment.user_confidence import refit
from vsr_train.hardware import explaining_out_of_memory
from vsr_train.methods.adaptation import Values
from vsr_train.training.validation import Reading, adapted_reading, base_reading


class TuningLearner(Learner):
    def __init__(
        self, target: Target, settings: TuningSettings | None = None, seed: int = 0, text: Path | None = None
    ) -> None:
        """`text` has more of what the user says or writes, for their n-gram LM."""
        source = target.backbone
        self._target, self._seed = target, seed
        self._settings = settings or default_tuning(source.network)
        self.backbone, self.rules = source.config.backbone, source.config.grammar
        self.crop = source.config.network.crop
        self.calibrations, self.earlier = target.confidence, target.earlier
        self.ngram_counts: Counter[str] = Counter(target.earlier.header.habits if target.earlier else None)
        if text is not None:
            if source.language_model is not None or source.network.config.output != "ctc":
                raise TrainingError(
                    f"{text}: this backbone's search takes no n-grams from a text. Drop --text."
                )
            self.ngram_counts += read_user_text(text, source.text_tokenizer)

    def encoder(self, prompt: Prompt) -> Encode:
        network, values = self._target.backbone.network, values_of(prompt)
        read = adapted_reading(network, self._target.recipe, values) if values else base_reading(network)
        return explaining_out_of_memory("enrolment")(read)

    def tune(self, sentences: Sequence[Recording], left_out: list[LeftOut], on_progress: OnProgress) -> Tuned:
        start = Progress("checking labels", 0, len(sentences))
        with (
            explaining_out_of_memory("enrolment"),
            at_every_pass(self._target.backbone.network, on_progress, start) as on_progress,
        ):
            return self._tune(sentences, left_out, on_progress)

    def _tune(
        self, sentences: Sequence[Recording], left_out: list[LeftOut], on_progress: OnProgress
    ) -> Tuned:
        target, backbone = self._target, self._target.backbone
        so_far = target.earlier.header.enrolment if target.earlier else None
        share = len(sentences) / (len(sentences) + so_far.clips) if so_far and target.earlier_values else 1.0
        tuner = Tuner(backbone, target.recipe, self._settings, self._seed, target.earlier_values, share)
        baselines = [base_reading(backbone.network), *([tuner.reading()] if target.earlier_values else [])]
        takes = self._checked(sentences, baselines[-1], left_out, on_progress)
        require_enough(len(takes), left_out)
        script = list(takes.values())

        def on_step(step: int) -> None:
            on_progress(Progress("enrolling", step, tuner.steps))

        values, check = tune_and_check(tuner, script, Verifier(self.calibrations), baselines, on_step)
        if values is None:
            raise self._refused(check, script)
        truths = [take.words for take in check.held]
        enrolment = Enrolment(
            clips=len(script) + (so_far.clips if so_far else 0),
            seconds=seconds_of(script) + (so_far.seconds if so_far else 0),
            held_out=len(check.held),
            before=check.before.score,
            after=check.after.score,
            comparison=compare(truths, check.before.transcripts, check.after.transcripts),
        )
        prompt = self._prompt(values)
        confidence = refit(backbone, check.snapshot, check.held, self.calibrations)
        header = replace(
            prompt.header, enrolment=enrolment, confidence=confidence or None, words=self._new_words(script)
        )
        prompt = with_ngrams(replace(prompt, header=header), commonest(self.ngram_counts))
        return Tuned(prompt, list(takes), check.strength)

    def _prompt(self, values: Values) -> Prompt:
        tensors = {name: value.cpu().numpy() for name, value in values.items()}
        return Prompt(PromptHeader(self.backbone, str(self._target.recipe), tuple(tensors)), tensors)

    def _checked(
        self, sentences: Sequence[Recording], read: Reading, left_out: list[LeftOut], on_progress: OnProgress
    ) -> dict[Recording, TrainingClip]:
        """Those whose label can be spelled, and is what the lips say."""
        backbone, takes, problems = self._target.backbone, {}, []
        for recording in sentences:
            try:
                check_text(recording.label, backbone, len(recording.lips))
                takes[recording] = take_of(recording)
            except LabelError as error:
                problems.append(recording.label.left_out(error))
        mismatches = find_mismatches(list(takes.values()), read, backbone)
        for problem in problems + mismatches:
            on_progress(Progress("checking labels", len(sentences), len(sentences), f"left out {problem}"))
        if 3 * len(mismatches) > len(takes):  # the rest may be as wrong, only less plainly
            raise EnrolmentError(
                f"the labels of {len(mismatches)} of {len(takes)} clips do not match the lips, "
                f"so nothing was written. Check the label file.{listed(mismatches)}"
            )
        left_out += problems + mismatches
        names = {problem.file for problem in mismatches}
        return {recording: take for recording, take in takes.items() if take.name not in names}

    def _new_words(self, script: Sequence[TrainingClip]) -> tuple[str, ...]:
        known, earlier = self._target.backbone.config.words, self.earlier.header.words if self.earlier else ()
        return (
            ()
            if known is None
            else tuple(sorted({*earlier, *(word for take in script for word in take.words)} - {*known}))
        )

    def _refused(self, check: HeldOutCheck, script: Sequence[TrainingClip]) -> EnrolmentError:
        if check.refusal == "wrong labels":
            return EnrolmentError(
                "the labels fit these clips no better than shuffled ones do, so nothing was written. "
                "Check the label file. If it is right, record more clips, facing the camera in even light."
            )
        before, after, grammar = check.before.score.wer, check.after.score.wer, self._target.backbone.grammar
        said = {word for take in script for word in take.words}
        unheard = [word for word in grammar.words if word not in said] if grammar and not self.earlier else []
        advice = "Record more sentences, as varied as you can, facing the camera in even light."
        advice += f" Include these words: {' '.join(unheard[:50])}." if unheard else ""
        return EnrolmentError(
            f"enrolment did not help, so nothing was written. It raised the loss on {len(check.held)} "
            f"held-out clips, where {before.errors} of {before.total} words were wrong before and "
            f"{after.errors} after. {advice if before.errors else 'These clips are read well as it is.'}"
        )

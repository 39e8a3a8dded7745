"""The steps of an enrolment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.enrolment.learner import Learner
from vsr_runtime.enrolment.own_phrases import learn_phrases, require_takes
from vsr_runtime.enrolment.recordings import Clips, Recording, require_enough
from vsr_runtime.enrolment.replaced_prompt import ReplacedPrompt, without_learned
from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.enrolment.script import Script, script_of
from vsr_runtime.enrolment.user_text import commonest, with_ngrams
from vsr_runtime.errors import EnrolmentError, VsrError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.formats.prompt_file import Prompt, PromptHeader
from vsr_runtime.limits import FPS
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LeftOut, videos_in
from vsr_runtime.text.normalisation import phrase_key
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.frames import FrameOptions

_NARROWED = "These are own commands, so the prompt reads nothing else. For free text, enrol with --sentences."
_NOT_KEPT = "Tuning changes the features, so the new prompt lacks the earlier corrections and other speech."


@dataclass(frozen=True)
class EnrolmentJob:
    clips: Clips
    learner: Learner
    not_commands: Path | None = None
    cropped: bool = False
    own_commands: bool | None = None
    keep_corrections: bool | None = None


def enroll(
    job: EnrolmentJob, out: Path, force: bool = False, on_progress: OnProgress = quietly
) -> EnrolmentReport:
    check_file_target(out, force)
    learner, earlier = job.learner, job.learner.earlier
    grammar = Grammar(learner.rules) if learner.rules else None
    script = script_of(job.clips.labels, grammar, earlier.header.phrases if earlier else (), job.own_commands)
    left_out = [*job.clips.left_out, *script.typos]
    _check_script(script, job, left_out)
    other_videos = videos_in(job.not_commands) if job.not_commands else []
    prompt, tunes = _start_of(learner), bool(script.sentences) and learner.obstacle is None
    replaced = ReplacedPrompt.at(out, earlier)
    if job.keep_corrections is False:
        prompt = without_learned(prompt) if replaced.prompt is prompt else prompt
        replaced = replace(replaced, prompt=None)
    replaced.require_no_loss(prompt, tunes, {video.path.name for video in other_videos})
    for problem in left_out:
        on_progress(Progress("cropping", 0, len(job.clips.labels), f"left out {problem}"))

    labels, phrase_labels = [*script.sentences, *script.phrases], set(script.phrases)
    usable = job.clips.crop(labels, learner.crop, job.cropped, left_out, on_progress)
    phrases = [one for one in usable if one.label in phrase_labels]
    require_takes(script.phrases, phrases, left_out)
    crop_other = partial(extract_lips, spec=learner.crop, options=FrameOptions(cropped=job.cropped))
    cropped = crop_many(
        other_videos, lambda one: crop_other(one.path), on_progress, left_out, "cropping other speech"
    )
    others = [Recording(*pair) for pair in cropped]

    notes, tuned, learned = list[str](), None, None
    if script.sentences:
        try:
            tuned = learner.tune(
                [one for one in usable if one.label not in phrase_labels], left_out, on_progress
            )
            prompt = tuned.prompt
            notes += [_NOT_KEPT] if earlier and earlier.learned else []
        except VsrError as error:
            if not phrases:
                raise
            notes.append(f"Only the phrases were learned. {error}".replace(", so nothing was written", ""))
    if phrases:
        learned = learn_phrases(prompt, phrases, others, learner, left_out, on_progress)
        book = learned.book
        if replaced.prompt and replaced.prompt is not earlier and replaced.prompt.network == prompt.network:
            notes.append(
                replaced.carry_into(book, Verifier(learner.calibrations), bool(job.keep_corrections))
            )
        notes += (
            [f"The book was full, so {len(book.dropped)} earlier takes made room."] if book.dropped else []
        )
        reads_more = tuned is not None or bool(earlier and earlier.header.reads_sentences)
        notes += [_NARROWED] if not reads_more and grammar is None and job.own_commands is None else []
        prompt = book.prompt(learner.rules if reads_more else None, dictation=reads_more and grammar is None)
    if learner.ngram_counts and not tuned:
        prompt = with_ngrams(prompt, commonest(learner.ngram_counts))
    prompt.save(out, force, replaced.digest)

    # The scores are the sentences', where there are any.
    enrolment = prompt.header.enrolment if tuned else None
    scores = enrolment or learned
    assert scores is not None
    sentences = list(tuned.used if tuned else ())
    used = [*sentences, *(learned.used if learned else ())]
    said = {word for one in used for word in one.label.words}
    return EnrolmentReport(
        path=out,
        size=out.stat().st_size,
        method=prompt.header.method,
        clips=len(used),
        seconds=sum(len(one.lips) for one in used) / FPS,
        held_out=scores.held_out,
        before=scores.before,
        after=scores.after,
        comparison=enrolment.comparison if enrolment else None,
        strength=tuned.strength if tuned else 1.0,
        phrases=prompt.header.phrases,
        check=learned.check if learned else None,
        unheard=tuple(word for word in grammar.words if word not in said)
        if grammar and tuned and not earlier
        else (),
        left_out=tuple(left_out),
        habits=len(prompt.header.habits or ()),
        model_labelled=sum(one.label.model_labelled for one in used),
        notes=(*notes, *filter(None, (one.label.ambiguity for one in sentences))),
    )


def _check_script(script: Script, job: EnrolmentJob, left_out: Sequence[LeftOut]) -> None:
    """What can be refused before any clip is cropped."""
    earlier = job.learner.earlier
    if not script.phrases:
        if job.not_commands is not None:
            raise EnrolmentError(
                "--not-commands teaches a user's own phrases what to reject, and these clips have none. "
                "Drop it."
            )
        if job.learner.obstacle is not None:
            raise job.learner.obstacle
        require_enough(len(script.sentences), left_out)
    # Takes hold the features of the tensors that they were recorded with, and version 1's hold none.
    if earlier and (script.sentences or earlier.takes is None):
        said = {phrase_key(label.text) for label in script.phrases}
        only_corrected = earlier.only_corrected
        recorded = [text for place, text in enumerate(earlier.header.phrases) if place not in only_corrected]
        if absent := [phrase for phrase in recorded if phrase_key(phrase) not in said]:
            raise EnrolmentError(
                f"the earlier prompt reads phrases that these clips lack, such as {absent[0]!r}, and would "
                "forget them. Add clips of each."
            )


def _start_of(learner: Learner) -> Prompt:
    """What phrases are added to, unless sentences tune new tensors. Version 1's are learned anew."""
    if (earlier := learner.earlier) is None:
        return Prompt(PromptHeader(learner.backbone), {})
    if earlier.takes is not None:
        return earlier
    return Prompt(replace(earlier.header, phrases=(), templates=None), earlier.tensors)

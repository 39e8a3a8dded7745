"""Puts an enrolment's phrases in a book, and checks them."""

from collections.abc import Sequence
from dataclasses import dataclass

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.enrolment.learner import Learner
from vsr_runtime.enrolment.recordings import Recording, listed
from vsr_runtime.errors import EnrolmentError
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.prompt_file import Prompt
from vsr_runtime.formats.scores import Score
from vsr_runtime.formats.takes import OTHER
from vsr_runtime.phrases.book import Book
from vsr_runtime.phrases.book_check import BookCheck, HeldOutTake, check_book, held_out_takes
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.streaming.takes import sample_of_take, samples_of_others
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.text.normalisation import phrase_key, spoken_words


@dataclass(frozen=True)
class LearnedPhrases:
    book: Book
    used: Sequence[Recording]
    check: BookCheck
    before: Score
    after: Score

    @property
    def held_out(self) -> int:
        return self.check.scored


def require_takes(
    labels: Sequence[LabelledClip], usable: Sequence[Recording], left_out: Sequence[LeftOut]
) -> None:
    kept = {phrase_key(one.label.text) for one in usable}
    if lost := [label for label in labels if phrase_key(label.text) not in kept]:
        names = {label.name for label in lost}
        texts = ", ".join(dict.fromkeys(repr(label.text) for label in lost))
        raise EnrolmentError(
            f"no take of {texts} can be used, so nothing was written. Record it again."
            + listed([problem for problem in left_out if problem.file in names])
        )


def learn_phrases(
    start: Prompt,
    takes: Sequence[Recording],
    others: Sequence[Recording],
    learner: Learner,
    left_out: list[LeftOut],
    on_progress: OnProgress,
) -> LearnedPhrases:
    encode, network, verifier = learner.encoder(start), start.network, Verifier(learner.calibrations)
    samples, no_commands, total = {}, [], len(takes) + len(others)
    for take in takes:
        samples[take] = sample_of_take(take.lips, encode, network)
        on_progress(Progress("learning phrases", len(samples), total))
    for done, clip in enumerate(others, start=len(takes) + 1):
        no_commands += [(clip.label.path.name, one) for one in samples_of_others(clip.lips, encode, network)]
        on_progress(Progress("learning phrases", done, total))

    def book_of(chosen: Sequence[Recording]) -> tuple[Book, list[HeldOutTake]]:
        book = Book(start)
        for text in dict.fromkeys(take.label.text for take in chosen):
            book.add(
                text, [(take.label.path.name, samples[take]) for take in chosen if take.label.text == text]
            )
        book.add(None, no_commands)
        return book, held_out_takes(book, verifier)

    book, tried = book_of(takes)
    scored = [one for one in tried if one.nearest is not None]
    if not check_book(book, tried).told_apart:
        raise EnrolmentError(
            "most takes look more like another phrase than their own, so nothing was written. "
            "Check the labels, and record each phrase three times or more, in even light."
        )
    # A take that passes for another phrase would make that one a wrong command.
    mistaken = {
        id(one.take.frames): one.nearest
        for one in scored
        if one.accepted and one.nearest != one.take.record.phrase
    }
    used = [take for take in takes if id(samples[take].frames) not in mistaken]
    for take in (take for take in takes if take not in used):
        other = book.texts[mistaken[id(samples[take].frames)] or 0]
        left_out.append(
            LeftOut(take.label.name, f"it is labelled {take.label.text!r}, and looks like {other!r}.")
        )
    if len(used) < len(takes):
        require_takes([take.label for take in takes], used, left_out)
        book, tried = book_of(used)
    return LearnedPhrases(book, used, check_book(book, tried), *_scores(book, tried))


def _scores(book: Book, tried: Sequence[HeldOutTake]) -> tuple[Score, Score]:
    """A phrase that was never recorded cannot be read at all."""
    own = [one for one in tried if one.nearest is not None] or [
        one for one in tried if one.take.record.phrase != OTHER
    ]
    truths = [spoken_words(book.texts[one.take.record.phrase]) for one in own]
    read = [spoken_words(book.texts[one.nearest or 0]) if one.accepted else () for one in own]
    return score(truths, [()] * len(own)), score(truths, read)

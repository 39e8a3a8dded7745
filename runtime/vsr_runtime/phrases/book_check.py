"""Scores a user's phrases on their own takes, each against a book that lacks it, and says what to improve."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.formats.takes import OTHER, Sample
from vsr_runtime.phrases.book import Book
from vsr_runtime.phrases.matcher import PhraseMatcher
from vsr_runtime.phrases.projection import FOLDS
from vsr_runtime.phrases.pruning import ENOUGH_TAKES
from vsr_runtime.phrases.take_set import Exemplar, TakeSet
from vsr_runtime.text.counterparts import missing_counterparts


@dataclass(frozen=True)
class PhraseScore:
    """How one phrase's takes were read, each by a book without it."""

    text: str
    takes: int
    right: int
    missed: int
    wrong: int
    """Taken for another phrase. A phrase's only take cannot be scored, and is none of the three."""


@dataclass(frozen=True)
class Misfit:
    """A take that is unlike the other takes of its phrase, and like something else."""

    text: str
    take: str
    """Its file's name, or its number among the phrase's takes."""
    looks_like: str | None
    """None is something that is no command."""
    id: str
    """For `PhraseBook.remove_take`."""
    correction: str | None = None
    """The id of a like take that was corrected to no command, which may be the mistaken one."""

    @property
    def advice(self) -> str:
        """Which take to remove."""
        start = f"{self.take} of {self.text!r} looks like"
        if self.correction:
            return (
                f"{start} something that was corrected to no command. If that correction was a mistake, "
                f"remove it (take {self.correction}). If not, remove take {self.id}."
            )
        other = "no command" if self.looks_like is None else repr(self.looks_like)
        return f"{start} {other}. Remove it (take {self.id})."


@dataclass(frozen=True)
class BookCheck:
    """What `PhraseBook.check` found. `str()` gives it in plain words."""

    phrases: tuple[PhraseScore, ...]
    alike: tuple[tuple[str, str], ...]
    """Pairs of phrases that the lips hardly tell apart."""
    misfits: tuple[Misfit, ...]
    others: int
    """How many times a book was shown something that it did not hold: a phrase taken out, or no command."""
    false_commands: int
    """How many of those it accepted."""
    told_apart: bool
    """Whether most takes are nearest to their own phrase. If not, the labels or the phrases are at fault."""
    counterparts: tuple[tuple[str, str], ...]
    """Each phrase whose obvious counterpart is not in the book, with it, as ("Lights on", "Lights off")."""

    @property
    def scored(self) -> int:
        """How many takes of phrases were scored."""
        return sum(one.right + one.missed + one.wrong for one in self.phrases)

    @property
    def right(self) -> int:
        """How many of them were accepted as their phrase."""
        return sum(one.right for one in self.phrases)

    @property
    def miss_rate(self) -> float | None:
        """The share of commands expected not to be read right. None if no phrase has two takes."""
        return 1 - self.right / self.scored if self.scored else None

    @property
    def false_command_rate(self) -> float | None:
        """The share of other speech expected to give a command. None if there is nothing to try."""
        return self.false_commands / self.others if self.others else None

    @property
    def summary(self) -> str:
        """Such as "9 of 10 right, no false commands"."""
        wrong = self.false_commands + sum(one.wrong for one in self.phrases)
        false = f", {wrong or 'no'} false command{'s' * (wrong != 1)}" if self.others else ""
        return f"{self.right} of {self.scored} right{false}" if self.scored else "too few takes to score"

    @property
    def advice(self) -> tuple[str, ...]:
        """What to record or reword."""
        lines = [f"{a!r} and {b!r} look alike. Reword one of them." for a, b in self.alike]
        if len(self.phrases) == 1 and not self.others:
            lines.append(
                "One phrase alone is often missed. Add a second, or some of the user's other speech."
            )
        lines += [misfit.advice for misfit in self.misfits]
        for one in self.phrases:
            if one.takes < ENOUGH_TAKES:
                lines.append(f"Record {ENOUGH_TAKES - one.takes} more of {one.text!r}.")
            elif 2 * one.right <= one.takes:
                lines.append(
                    f"{one.text!r} is often missed. Record it again as you say it in use, or make it longer."
                )
        lines += [
            f"Record {other!r} too, so that it is not taken for {text!r}."
            for text, other in self.counterparts
        ]
        return tuple(lines)

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.advice])


@dataclass(frozen=True)
class HeldOutTake:
    take: Exemplar
    nearest: int | None
    """The phrase that ranks first. None if the book held no other take of its own."""
    accepted: bool
    like_other: bool
    """Nearer to something that is no command than to any phrase."""
    stranger: int | None
    stranger_accepted: bool
    """What it is taken for, and whether that is accepted, by a book that lacks its phrase."""


def held_out_takes(book: Book, verifier: Verifier) -> list[HeldOutTake]:
    """Cross-validation: each fold leaves out a take of every phrase, and is read as any span is."""
    takes, counts, turns = book.exemplars, Counter[int](), {}
    for take in takes:
        turns[take] = counts[take.record.phrase]
        counts[take.record.phrase] += 1
    folds, tried = min(max((counts[phrase] for phrase in range(len(book.texts))), default=0), FOLDS), []
    alone = {take for take in takes if counts[take.record.phrase] == 1 and take.record.phrase != OTHER}
    for fold in range(folds):
        rest = [take for take in takes if turns[take] % folds != fold or take in alone]
        matcher = PhraseMatcher(TakeSet(rest), dict(enumerate(book.texts)))
        tried += [_tried(matcher, one, verifier, one in alone) for one in takes if turns[one] % folds == fold]
    return tried


def _tried(matcher: PhraseMatcher, take: Exemplar, verifier: Verifier, is_alone: bool) -> HeldOutTake:
    def read(without: int | None) -> tuple[int | None, bool, bool]:
        found = matcher.hypotheses(Sample(take.frames, take.record.duration, ""), without=without)
        verdict = verifier.verdict(found)
        best = list(matcher.allowed.values()).index(verdict.hypothesis.text)
        return best, verifier.accepts(verdict.chance), len(found) > 1

    phrase, nothing = take.record.phrase, (None, False, False)
    own = nothing if is_alone or phrase == OTHER else read(None)
    stranger = read(None) if phrase == OTHER else read(phrase) if len(matcher.allowed) > 1 else nothing
    return HeldOutTake(take, *own, *stranger[:2])


def check_book(book: Book, tried: Sequence[HeldOutTake]) -> BookCheck:
    takes, texts = book.exemplars, book.texts
    by_phrase = [[one for one in tried if one.take.record.phrase == phrase] for phrase in range(len(texts))]
    confused = Counter(
        (phrase, one.stranger if one.stranger_accepted else one.nearest)
        for phrase, own in enumerate(by_phrase)
        for one in own
    )
    # One stray take is a misfit. Phrases are alike if most takes of each pass for the other.
    passes = {
        (a, b) for (a, b), count in confused.items() if b not in (None, a) and 2 * count >= len(by_phrase[a])
    }
    alike = {(a, b) for a, b in passes if b is not None and a < b and (b, a) in passes}
    corrections = {
        one.stranger: one.take.record.id
        for one in sorted(tried, key=lambda one: one.stranger_accepted)
        if one.take.record.phrase == OTHER and one.take.record.corrected
    }
    misfits = [
        Misfit(
            texts[phrase],
            _name(one.take, takes),
            None if one.like_other else texts[one.nearest],
            one.take.record.id,
            corrections.get(phrase) if one.like_other else None,
        )
        for phrase, own in enumerate(by_phrase)
        for one in own
        if one.nearest is not None
        and len(own) > 2
        and (one.nearest != phrase or one.like_other)
        and tuple(sorted((phrase, one.nearest))) not in alike
    ]
    ranked = [one.nearest == one.take.record.phrase for one in tried if one.nearest is not None]
    return BookCheck(
        phrases=tuple(_score(phrase, texts[phrase], own) for phrase, own in enumerate(by_phrase)),
        alike=tuple((texts[a], texts[b]) for a, b in sorted(alike)),
        misfits=tuple(misfits),
        others=sum(one.stranger is not None for one in tried),
        told_apart=len(texts) < 2 or not ranked or 2 * sum(ranked) > len(ranked),
        false_commands=sum(one.stranger_accepted for one in tried),
        counterparts=tuple(missing_counterparts(texts)),
    )


def _score(phrase: int, text: str, own: Sequence[HeldOutTake]) -> PhraseScore:
    read = [one.nearest if one.accepted else None for one in own if one.nearest is not None]
    right, missed = read.count(phrase), read.count(None)
    return PhraseScore(
        text=text, takes=len(own), right=right, missed=missed, wrong=len(read) - right - missed
    )


def _name(take: Exemplar, takes: Sequence[Exemplar]) -> str:
    return (
        take.record.name
        or f"Take {[one for one in takes if one.record.phrase == take.record.phrase].index(take) + 1}"
    )

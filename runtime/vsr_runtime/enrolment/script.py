"""Tells an enrolment's sentences, which tune a prompt, from the user's own phrases, which the lips match."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vsr_runtime.limits import MIN_TAKES
from vsr_runtime.phrases.pruning import ENOUGH_TAKES
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.text.normalisation import phrase_key

# Any shorter text is a word away from some short sentence.
_FEWEST_WORDS_OF_A_TYPO = 3


@dataclass(frozen=True)
class Script:
    sentences: list[LabelledClip]
    phrases: list[LabelledClip]
    typos: list[LeftOut]


def script_of(
    labels: Sequence[LabelledClip],
    grammar: Grammar | None,
    earlier_phrases: Sequence[str] = (),
    own_commands: bool | None = None,
) -> Script:
    """Phrases are the texts outside the grammar or, where there is none, those that are repeated."""
    known, script = set(map(phrase_key, earlier_phrases)), Script([], [], [])
    counts = Counter(label.words for label in labels)
    if own_commands is None and grammar is None:
        least = 2 if mostly_repeats(labels) else ENOUGH_TAKES  # free talk says some things twice
        known |= {phrase_key(label.text) for label in labels if counts[label.words] >= least}
    for label in labels:
        if own_commands or phrase_key(label.text) in known:
            script.phrases.append(label)
        elif grammar is None or grammar.accepts(label.words):
            script.sentences.append(label)
        elif own_commands is False:
            script.typos.append(LeftOut(label.name, f"{label.text!r} is no sentence of the grammar."))
        elif (
            counts[label.words] == 1
            and len(label.words) >= _FEWEST_WORDS_OF_A_TYPO
            and grammar.nearly_accepts(label.words)
        ):
            advice = "Correct it or, if it is a phrase of its own, record it again."
            script.typos.append(
                LeftOut(label.name, f"{label.text!r} is one word away from the grammar. {advice}")
            )
        else:
            script.phrases.append(label)
    if own_commands is None and script.phrases and len(script.sentences) < MIN_TAKES:  # too few to tune on
        return Script([], script.phrases + script.sentences, script.typos)
    return script


def mostly_repeats(labels: Sequence[LabelledClip]) -> bool:
    counts = Counter(phrase_key(label.text) for label in labels)
    return 2 * sum(count for count in counts.values() if count > 1) > len(labels)

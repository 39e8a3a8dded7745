"""Tells an enrolment's sentences, which tune a prompt, from the user's own phrases, which the lips match."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vsr_runtime.limits import MIN_TAKES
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
    labels: Sequence[LabelledClip], grammar: Grammar | None, earlier_phrases: Sequence[str] = ()
) -> Script:
    """A backbone without a grammar reads any text, so enrolment never narrows it to phrases."""
    known, script = set(map(phrase_key, earlier_phrases)), Script([], [], [])
    counts = Counter(label.words for label in labels)
    for label in labels:
        if phrase_key(label.text) in known:
            script.phrases.append(label)
        elif grammar is None or grammar.accepts(label.words):
            script.sentences.append(label)
        elif (
            counts[label.words] == 1
            and len(label.words) >= _FEWEST_WORDS_OF_A_TYPO
            and grammar.nearly_accepts(label.words)
        ):
            reason = (
                "is one word away from the grammar. Correct it or, if it is a phrase of its own, "
                "record it again."
            )
            script.typos.append(LeftOut(label.name, f"{label.text!r} {reason}"))
        else:
            script.phrases.append(label)
    if script.phrases and len(script.sentences) < MIN_TAKES:  # too few to stand for the whole grammar
        return Script([], script.phrases + script.sentences, script.typos)
    return script

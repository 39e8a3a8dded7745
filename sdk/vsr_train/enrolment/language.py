"""What an enrolled user may say: the backbone's grammar, their own phrases, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vsr_runtime.errors import EnrolmentError
from vsr_runtime.formats.prompt_file import PromptHeader
from vsr_runtime.limits import MIN_TAKES
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import spoken_words
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.takes import Take


@dataclass(frozen=True)
class Language:
    grammar: Grammar | None
    """All that may be said."""
    phrases: tuple[str, ...] = ()
    rules: str | None = None
    """The backbone's grammar, where it stays beside the phrases."""

    def is_phrase(self, take: Take) -> bool:
        return take.words in self._spoken

    @cached_property
    def _spoken(self) -> set[tuple[str, ...]]:
        return set(map(spoken_words, self.phrases))


def language_of(takes: Sequence[Take], backbone: Backbone, earlier: PromptHeader | None = None) -> Language:
    """Learning phrases can undo what was read before, so whatever stays must be among the clips to check."""
    grammar = backbone.grammar
    if grammar is None:
        return Language(None)
    own = [take for take in takes if not grammar.accepts(take.words)]
    kept = earlier.phrases if earlier else ()
    if not own and not kept:
        return Language(grammar)
    keeps_grammar = len(takes) - len(own) >= MIN_TAKES
    if earlier and (earlier.grammar or not kept) and not keeps_grammar:
        raise EnrolmentError(
            f"the earlier prompt reads the default grammar, which new phrases could undo. Add {MIN_TAKES} "
            "or more clips that follow the grammar, or enrol the phrases as a prompt of their own."
        )
    said = {take.words for take in takes}
    if absent := [phrase for phrase in kept if spoken_words(phrase) not in said]:
        raise EnrolmentError(
            f"the earlier prompt reads phrases that these clips lack, such as {absent[0]!r}, and could "
            "forget them. Add clips of each."
        )
    texts = [*kept, *(take.text for take in (own if keeps_grammar else takes))]
    phrases = tuple(sorted({spoken_words(text): text for text in reversed(texts)}.values()))
    rules = backbone.config.grammar if keeps_grammar else None
    return Language(Grammar(rules, phrases), phrases, rules)

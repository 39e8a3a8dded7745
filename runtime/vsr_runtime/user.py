"""One user on one engine: their tensors, their takes and their calibration, ready to read with."""

import warnings
from functools import cached_property

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import EngineError, GrammarError, PromptError
from vsr_runtime.formats.calibration import Calibrations, overlaid, tuned
from vsr_runtime.formats.prompt_file import Prompt, PromptHeader
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.inference.engine import Engine
from vsr_runtime.phrases.decoding_graph import allowed_of
from vsr_runtime.phrases.matcher import Matcher, PhraseMatcher
from vsr_runtime.phrases.take_set import TakeSet, exemplars_of
from vsr_runtime.phrases.version_1 import TemplateMatcher
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import spoken_words

# A user who was read worse than this at enrolment would lose most sentences to the usual operating point.
_MISREAD_WER = 0.25


class User:
    def __init__(self, engine: Engine, prompt: Prompt | None) -> None:
        manifest = engine.manifest
        self.engine, self.prompt = engine, prompt or Prompt(PromptHeader(manifest.backbone), {})
        self._inputs = self.prompt.graph_inputs(manifest.backbone, manifest.slots)
        known = engine.calibrations
        if self.prompt.tensors:
            scores = self.prompt.header.enrolment
            is_misread = scores is not None and scores.after.wer.rate > _MISREAD_WER
            known = {mode: known.get(tuned(mode, is_misread), own) for mode, own in known.items()}
        self.calibrations: Calibrations = overlaid(known, self.prompt.header.confidence or {})
        self.recorded = self.prompt.recorded
        if self.prompt.takes is not None:
            self.require_features()
        templates = self.prompt.templates
        if templates is not None and max(templates.index.tokens) >= len(engine.tokenizer):
            raise PromptError(f"{self.prompt.source}: the prompt's phrases are damaged. Enrol again.")
        if templates is not None:
            warnings.warn(
                f"{self.prompt.source}: these phrases are in format version 1, and many are missed in order "
                "to reject other speech. Enrolling again is far better: run `vsr-sdk enroll` on the clips.",
                stacklevel=1,
            )

    def encode(self, crops: Pixels) -> Encoding:
        encoding = self.engine.graphs.encode(crops, self._inputs)
        if not np.isfinite(encoding.log_probs).all():
            raise PromptError("the prompt's values overflow the network. Enrol again.")
        return encoding

    def require_features(self) -> None:
        if "features" not in self.engine.manifest.frame_outputs:
            raise EngineError(
                f"{self.engine.folder}: this engine has format version 1, which cannot match "
                "a user's own phrases. "
                "Export it again with `vsr-sdk export`. Its prompts go on working."
            )

    @cached_property
    def network(self) -> str:
        return self.prompt.network

    @cached_property
    def learned_words(self) -> frozenset[str]:
        """Beyond the backbone's own. A phrase without takes was learned by the tensors."""
        header = self.prompt.header
        spelled = (text for place, text in enumerate(header.phrases) if place not in self.recorded)
        return frozenset(header.words).union(*map(spoken_words, spelled))

    @cached_property
    def grammar(self) -> Grammar | None:
        """What the prompt says may be said, if it says."""
        header = self.prompt.header
        is_closed = (header.phrases or header.grammar) and not header.dictation
        try:
            return Grammar(header.grammar, header.phrases) if is_closed else None
        except GrammarError as error:
            raise PromptError(f"{self.prompt.source}: the prompt's phrases are damaged: {error}") from error

    def matcher(self, grammar: Grammar | None) -> Matcher | None:
        """For the recorded phrases that may be said. All other takes count against every hypothesis."""
        prompt, allowed = self.prompt, allowed_of(self.recorded, grammar)
        if prompt.templates is not None and allowed:
            return TemplateMatcher(prompt.templates, prompt.header.phrases, allowed, self.engine.tokenizer)
        return PhraseMatcher(self._takes, allowed) if prompt.takes else None

    def embed_takes(self) -> None:
        """Ahead of the first match, which would otherwise hold up a camera."""
        if self.prompt.takes:
            _ = self._takes.embedded

    @cached_property
    def _takes(self) -> TakeSet:
        return TakeSet(exemplars_of(self.prompt.takes), self.prompt.takes)

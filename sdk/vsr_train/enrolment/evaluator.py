"""How well a reading explains labelled takes."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.joint_search import CTC_WEIGHT
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.scores import Score
from vsr_runtime.formats.templates import Templates
from vsr_runtime.phrases.phrase_matcher import PhraseMatcher
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.normalisation import spoken_words
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.takes import Take
from vsr_train.training.losses import text_losses
from vsr_train.training.validation import Reading, TorchEncoding


@dataclass(frozen=True)
class Metrics:
    score: Score
    normalised_nll: float
    """Minus the log-probability of the true sentences among all that may be said, per word.

    On a few clips it moves where the count of errors does not.
    """
    typical_loss: float
    """The geometric mean of the clips' losses, which one badly read word cannot dominate."""
    sentences_right: int

    @property
    def errors(self) -> int:
        return self.score.wer.errors


class Evaluator:
    def __init__(
        self, backbone: Backbone, grammar: Grammar | None, ngrams: Mapping[str, int] | None = None
    ) -> None:
        self._backbone, self._grammar, self.decoder = backbone, grammar, backbone.decoder(grammar, ngrams)

    def matching(self, templates: Templates | None, phrases: Sequence[str]) -> "Evaluator":
        evaluator = copy.copy(self)
        if templates is not None and self._grammar is not None:
            tokenizer = self._backbone.tokenizer
            evaluator.decoder = PhraseMatcher.of(self.decoder, self._grammar, tokenizer, templates, phrases)
        return evaluator

    def likelihoods(self, seen: TorchEncoding, texts: Sequence[Sequence[str]]) -> Floats:
        """The head's log-probability of each text, for one clip."""
        copies = torch.from_numpy(seen.log_probs).expand(len(texts), -1, -1)
        lengths = torch.full((len(texts),), len(seen.log_probs))
        tokens = [self._backbone.tokenizer.encode(text) for text in texts]
        return -text_losses(self._backbone.network.config.output, copies, lengths, tokens).numpy()

    def heard(self, seen: TorchEncoding) -> tuple[str, ...]:
        return spoken_words(self.decoder.decode(seen).text)

    def metrics(self, read: Reading, takes: Sequence[Take]) -> Metrics:
        hypotheses, losses, normalised_nll = [], [], 0.0
        for take in takes:
            seen = read(take)
            hypotheses.append(self.heard(seen))
            truth = self._as_searched(seen, take.words)
            losses.append(max(-truth, 1e-3))
            normalised_nll += float(np.maximum(self.decoder.evidence(seen) - truth, 0))
        result = score([take.words for take in takes], hypotheses)
        right = sum(take.words == hypothesis for take, hypothesis in zip(takes, hypotheses, strict=True))
        return Metrics(result, normalised_nll / result.wer.total, float(np.exp(np.log(losses).mean())), right)

    @torch.no_grad()
    def _as_searched(self, seen: TorchEncoding, words: Sequence[str]) -> float:
        """The score that the search would give this text."""
        by_head = float(self.likelihoods(seen, [words])[0])
        if seen.decoder_context is None:
            return by_head
        written = -float(seen.decoder_context.losses([self._backbone.text_tokenizer.encode(words)]))
        return written if self._backbone.language_model else CTC_WEIGHT * by_head + (1 - CTC_WEIGHT) * written

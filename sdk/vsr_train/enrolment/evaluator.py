"""How well a network explains labelled takes, when they are read as `read` reads them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.decoding.joint_search import CTC_WEIGHT
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.scores import Score
from vsr_runtime.phrases.decoding_graph import DecodingGraph
from vsr_runtime.streaming.pipeline import Pipeline, PipelineOptions
from vsr_runtime.streaming.recording import read_clip, speech_of
from vsr_runtime.streaming.span_reader import SpanReader
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.lip_clip import LipClip
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.training_clip import TrainingClip
from vsr_train.training.losses import text_losses
from vsr_train.training.validation import Reading, TorchEncoding

# In nats: a text that is too long for its clip.
_WORST_LOSS = 1000.0


@dataclass(frozen=True)
class Metrics:
    score: Score
    transcripts: list[tuple[str, ...]]
    losses: Floats
    """Minus the log-probability of each clip's label: the CTC loss, mixed with any decoder network's."""
    normalised_nll: float
    """Minus the log-probability of the true sentences among all that may be said, per word."""


class Evaluator:
    def __init__(self, backbone: Backbone, verifier: Verifier) -> None:
        self._backbone, self._verifier, self._spec = backbone, verifier, backbone.config.network.crop
        self._graph = DecodingGraph.of(backbone.lexicon, backbone.grammar)

    def likelihoods(self, seen: TorchEncoding, texts: Sequence[Sequence[str]]) -> Floats:
        """The head's log-probability of each text, for one clip."""
        copies = torch.from_numpy(seen.log_probs).expand(len(texts), -1, -1)
        lengths = torch.full((len(texts),), len(seen.log_probs))
        tokens = [self._backbone.tokenizer.encode(text) for text in texts]
        return -text_losses(self._backbone.network.config.output, copies, lengths, tokens).numpy()

    def nearest(self, seen: TorchEncoding) -> tuple[str, ...]:
        """The best text by the head alone, which is quick. The verifier might reject it."""
        decoder = self._graph.head or self._graph.decoder
        assert decoder is not None
        return spoken_words(decoder.decode(seen).text)

    def metrics(self, read: Reading, takes: Sequence[TrainingClip]) -> Metrics:
        assert self._graph.decoder is not None
        read, texts, losses, normalised_nll = _with_last_cached(read), [], [], 0.0
        for take in takes:
            clip = LipClip(take.crops, self._spec)
            pipeline = Pipeline(SpanReader(read, self._graph, self._verifier), PipelineOptions(self._spec))
            texts.append(spoken_words(read_clip(clip, pipeline).text))
            seen = read((speech_of(clip) or clip).crops)
            truth = max(self._as_searched(seen, take.words), -_WORST_LOSS)
            losses.append(max(-truth, 1e-3))
            normalised_nll += float(np.maximum(self._graph.decoder.total_log_prob(seen) - truth, 0))
        result = score([take.words for take in takes], texts)
        return Metrics(result, texts, np.array(losses), normalised_nll / result.wer.total)

    @torch.no_grad()
    def _as_searched(self, seen: TorchEncoding, words: Sequence[str]) -> float:
        """The score that the search would give this text."""
        by_head = float(self.likelihoods(seen, [words])[0])
        if seen.decoder_context is None:
            return by_head
        written = -float(seen.decoder_context.losses([self._backbone.text_tokenizer.encode(words)]))
        return written if self._backbone.language_model else CTC_WEIGHT * by_head + (1 - CTC_WEIGHT) * written


def floored(scores: Floats) -> Floats:
    """(clips, texts) log-probabilities, in which a text too long for a clip is its least likely that fits."""
    least = np.where(np.isfinite(scores), scores, 0).min(axis=1, keepdims=True)
    return np.asarray(np.maximum(scores, least))


def _with_last_cached(read: Reading) -> Reading:
    """The pipeline's span is mostly the whole take's speech, which then takes one pass for both."""
    latest: list[tuple[Pixels, TorchEncoding]] = []

    def remembered(crops: Pixels) -> TorchEncoding:
        if not (latest and np.array_equal(latest[0][0], crops)):
            latest[:] = [(crops, read(crops))]
        return latest[0][1]

    return remembered

"""How far an engine of lower precision strays from float32."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.inference.graphs import Graphs, Inputs
from vsr_runtime.inference.kv_cache import KvCache

_TEXT_TOKENS = 12
_CLIPS_PER_PROMPT = 4


@dataclass(frozen=True)
class Sample:
    crops: Pixels
    prompt: Inputs


@dataclass(frozen=True)
class Drift:
    divergence: float
    """The mean Kullback-Leibler divergence, in nats, over frames or over a decoder's steps: the larger."""
    changed: float
    """The share of them whose likeliest token changes."""


class Reference:
    """What float32 makes of the samples. A decoder follows its own likeliest text."""

    def __init__(self, graphs: Graphs, samples: Sequence[Sample]) -> None:
        """Every sample runs once, for the ranges. A spread of each prompt's is kept to compare with."""
        self._cases: list[tuple[Sample, list[int], list[Floats]]] = []
        for prompt in {id(sample.prompt): sample.prompt for sample in samples}.values():
            own = [sample for sample in samples if sample.prompt is prompt]
            for index, sample in enumerate(own):
                text: list[int] = []
                outputs = _outputs(graphs, sample, text)
                if index % math.ceil(len(own) / _CLIPS_PER_PROMPT) == 0:
                    self._cases.append((sample, text, outputs))

    def drift(self, graphs: Graphs) -> Drift:
        expected = _by_graph(outputs for _, _, outputs in self._cases)
        found = _by_graph(_outputs(graphs, sample, text) for sample, text, _ in self._cases)
        pairs = list(zip(expected, found, strict=True))
        divergences = [(np.exp(ours) * (ours - theirs)).sum(axis=1).mean() for ours, theirs in pairs]
        changes = [(ours.argmax(axis=1) != theirs.argmax(axis=1)).mean() for ours, theirs in pairs]
        return Drift(float(np.nan_to_num(np.max(divergences), nan=np.inf)), float(max(changes)))


def _outputs(graphs: Graphs, sample: Sample, text: list[int]) -> list[Floats]:
    """Each graph's log-probabilities, with teacher forcing on `text`. Greedy search fills an empty one."""
    encoding = graphs.encode(sample.crops, sample.prompt)
    outputs = [encoding.log_probs]
    for model in encoding.text_models:
        cache, steps = KvCache(model), []
        for index in range(_TEXT_TOKENS):
            if index:
                cache.extend([0], [text[index - 1]])
            steps.append(cache.log_probs)
            if index == len(text):
                text.append(int(cache.log_probs.argmax()))
            if text[index] == model.spec.end:
                break
        outputs.append(np.concatenate(steps))
    return outputs


def _by_graph(outputs: Iterable[list[Floats]]) -> list[Floats]:
    return [np.concatenate(rows) for rows in zip(*outputs, strict=True)]

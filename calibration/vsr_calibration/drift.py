"""How far an engine of lower precision strays from float32."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.inference.graphs import Graphs, Inputs
from vsr_runtime.inference.kv_cache import KvCache

_TEXT_TOKENS = 12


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
        self._samples = samples
        self._texts: list[list[int]] = [[] for _ in samples]
        self._outputs = self._run(graphs, writing=True)

    def drift(self, graphs: Graphs) -> Drift:
        pairs = list(zip(self._outputs, self._run(graphs, writing=False), strict=True))
        divergences = [(np.exp(ours) * (ours - theirs)).sum(axis=1).mean() for ours, theirs in pairs]
        changes = [(ours.argmax(axis=1) != theirs.argmax(axis=1)).mean() for ours, theirs in pairs]
        return Drift(float(np.nan_to_num(np.max(divergences), nan=np.inf)), float(max(changes)))

    def _run(self, graphs: Graphs, writing: bool) -> list[Floats]:
        frames, decoder_steps, lm_steps = [], list[Floats](), list[Floats]()
        for sample, text in zip(self._samples, self._texts, strict=True):
            encoding = graphs.encode(sample.crops, sample.prompt)
            frames.append(encoding.log_probs)
            for model, steps in zip(encoding.text_models, (decoder_steps, lm_steps), strict=False):
                cache = KvCache(model)
                for index in range(_TEXT_TOKENS):
                    steps.append(cache.log_probs)
                    if writing and index == len(text):
                        text.append(int(cache.log_probs.argmax()))
                    if text[index] == model.spec.end:
                        break
                    cache.extend([0], [text[index]])
        return [np.concatenate(rows) for rows in (frames, decoder_steps, lm_steps) if rows]

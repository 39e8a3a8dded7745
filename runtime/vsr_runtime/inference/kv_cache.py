"""A decoder network bound to one clip, and the KV cache of a beam of texts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.manifest import DecoderSpec

# Far enough below any real score to vanish in the softmax, and still finite in float16.
MASKED_SCORE = -1e4

KeysAndValues = Any
"""(layers, heads, tokens, width): an array, or a GPU's handle to one. Immutable, so copies share it."""


def gather_on_host(past: Floats, present: Floats, old: np.ndarray, new: np.ndarray) -> Floats:
    kept = past if len(old) == past.shape[2] else past.take(old, axis=2)
    return np.concatenate([kept, present.take(new, axis=2)], axis=2)


@dataclass(frozen=True)
class TextModel:
    spec: DecoderSpec
    rows: Sequence[int]
    """The rows of the clip's context that are no padding."""
    step: Callable[[np.ndarray, np.ndarray, Floats, KeysAndValues], tuple[Floats, KeysAndValues]]
    """Takes N tokens, their positions, their attention mask (N, P + N), and P tokens' keys and values.

    Gives log-probabilities (N, V), and the N tokens' keys and values. Token -1 - i is row i of the clip.
    """
    gather: Callable[[KeysAndValues, KeysAndValues, np.ndarray, np.ndarray], KeysAndValues] = gather_on_host
    """The next step's past: the chosen tokens of the last step's past, then those of what it gave."""
    lm: "TextModel | None" = None
    """The external language model, which has a cache of its own."""

    def with_lm(self, lm: "TextModel") -> "TextModel":
        """`lm` starts and ends a text as this does, and differs in its cache's shape."""
        assert self.spec.lm is not None
        return replace(self, lm=replace(lm, spec=replace(self.spec, cache=self.spec.lm.cache, lm=None)))

    @property
    def opening(self) -> list[int]:
        rows = self.rows if self.spec.kind == "llm" else ()
        return [*self.spec.before, *(-1 - row for row in rows), *self.spec.after]


class KvCache:
    """Texts that grow a token at a time.

    They share one cache under a tree attention mask: each attends to its own ancestors. So a beam's common
    past is stored once and never reordered, and the beam runs as one sequence.
    """

    def __init__(self, model: TextModel) -> None:
        self._model, opening = model, model.opening
        layers, heads, width = model.spec.cache
        # One masked entry, as not every backend takes an empty tensor.
        self._past: KeysAndValues = np.zeros((layers, heads, 1, width), np.float32)
        self._seen = np.zeros((0, 1), bool)
        self._read(
            opening, np.arange(len(opening)), np.zeros((len(opening), 1), bool), np.tri(len(opening)) > 0
        )
        self._seen, self._length = self._seen[-1:], len(opening)
        self.log_probs: Floats = self.log_probs[-1:]
        """(texts, V): what comes next in each text."""

    @property
    def room(self) -> float:
        """How many more tokens the model can read."""
        return (self._model.spec.max_positions or np.inf) - self._length

    def extend(self, parents: Sequence[int], tokens: Sequence[int]) -> None:
        """The new texts replace the old."""
        seen = self._seen[parents]
        alive = seen.any(axis=0)
        old, new = map(np.flatnonzero, np.split(alive, [self._past_tokens]))
        self._past = self._model.gather(self._past, self._present, old, new)
        self._read(
            tokens, np.full(len(tokens), self._length), seen[:, alive], np.eye(len(tokens), dtype=bool)
        )
        self._length += 1

    def _read(self, tokens: Sequence[int], positions: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
        self._seen, self._past_tokens = np.hstack([old, new]), old.shape[1]
        blocked = np.where(self._seen, np.float32(0), np.float32(MASKED_SCORE))
        self.log_probs, self._present = self._model.step(
            np.array(tokens, np.int32), positions.astype(np.int32), blocked, self._past
        )

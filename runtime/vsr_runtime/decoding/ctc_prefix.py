"""CTC's probability that a transcript starts with some tokens (Watanabe et al., 2017), for a whole beam."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.text.tokenizer import BLANK


@dataclass(frozen=True)
class CtcPrefixes:
    log_probs: np.ndarray
    """(tokens, T)."""
    in_blank: np.ndarray
    in_token: np.ndarray
    """(texts, T + 1): the log-probability of having said each text by each frame, by how its path ends."""
    last: np.ndarray

    @classmethod
    def empty(cls, log_probs: Floats) -> "CtcPrefixes":
        """log_probs: (T, tokens)."""
        in_blank = _running_sums(log_probs[None, :, BLANK])
        return cls(log_probs.T, in_blank, np.full_like(in_blank, -np.inf), np.array([BLANK]))

    @property
    def whole(self) -> np.ndarray:
        """The log-probability of each text as the whole transcript."""
        return np.asarray(np.logaddexp(self.in_blank[:, -1], self.in_token[:, -1]))

    def starting_with(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The log-probability of all transcripts that start with each parent and its token."""
        onsets = self._ready(parents, tokens) + self.log_probs[tokens]
        peak = np.maximum(onsets.max(axis=1), -1e30)
        with np.errstate(divide="ignore"):
            return np.asarray(peak + np.log(np.exp(onsets - peak[:, None]).sum(axis=1)))

    def extended(self, parents: np.ndarray, tokens: np.ndarray) -> "CtcPrefixes":
        in_token = _stay(self._ready(parents, tokens), self.log_probs[tokens])
        return CtcPrefixes(
            self.log_probs, _stay(in_token[:, :-1], self.log_probs[None, BLANK]), in_token, tokens
        )

    def _ready(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """(N, T): the paths on which each token can start in each frame. A repeat needs a blank before it."""
        ready = np.logaddexp(self.in_blank, self.in_token)[parents, :-1]
        repeats = self.last[parents] == tokens
        ready[repeats] = self.in_blank[parents[repeats], :-1]
        return np.asarray(ready)


def text_log_prob(log_probs: Floats, tokens: Sequence[int]) -> float:
    prefixes = CtcPrefixes.empty(log_probs)
    for token in tokens:
        prefixes = prefixes.extended(np.zeros(1, int), np.array([token]))
    return float(prefixes.whole[0])


def _running_sums(rows: np.ndarray) -> np.ndarray:
    return np.hstack([np.zeros((len(rows), 1)), rows.cumsum(axis=1, dtype=np.float64)])


def _stay(entering: np.ndarray, emitted: np.ndarray) -> np.ndarray:
    """Solves p[t + 1] = (p[t] + entering[t]) * emitted[t] in logarithms, without a loop over frames."""
    sums = _running_sums(emitted)
    paths = np.logaddexp.accumulate(entering - sums[:, :-1], axis=1) + sums[:, 1:]
    return np.hstack([np.full((len(paths), 1), -np.inf), paths])

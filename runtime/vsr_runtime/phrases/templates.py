"""How a user's own phrases looked at enrolment, as the network saw them. They are numbers, not pictures."""

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.formats.templates import Templates

_NEAREST_TAKES = 2


def phrase_distances(templates: Templates, log_probs: Floats) -> dict[int, float]:
    """To each phrase: from 0 for the same, to about 1 for something unrelated."""
    query = project(log_probs, templates.index.tokens, templates.projection)
    to_takes = warped_distances(query, templates.padded, np.array(templates.index.lengths))
    owners = np.array(templates.index.phrases)
    return {
        phrase: float(np.sort(to_takes[owners == phrase])[:_NEAREST_TAKES].mean())
        for phrase in dict.fromkeys(templates.index.phrases)
    }


def centred(log_probs: Floats, tokens: tuple[int, ...]) -> Floats:
    """The head's logits, which are a linear view of all that the network sees."""
    chosen = log_probs[:, tokens]
    return np.asarray(chosen - chosen.mean(axis=1, keepdims=True))


def project(log_probs: Floats, tokens: tuple[int, ...], projection: Floats) -> Floats:
    # einsum, because a BLAS call leaves its threads spinning.
    frames = np.einsum("tv,vd->td", centred(log_probs, tokens), projection[1:]) + projection[0]
    return np.asarray(frames / (np.linalg.norm(frames, axis=1, keepdims=True) + 1e-6))


def warped_distances(query: Floats, takes: Floats, lengths: np.ndarray) -> np.ndarray:
    """Dynamic time warping of (T, D) to each of (N, L, D): the mean cosine distance along the best path."""
    best = np.full((len(takes), takes.shape[1] + 1), np.inf)
    best[:, 0] = 0
    for frame in query:
        costs = 1 - np.einsum("nld,d->nl", takes, frame).astype(float)
        entered, along = np.minimum(best[:, 1:] + costs, best[:, :-1] + 2 * costs), costs.cumsum(axis=1)
        best[:, 0], best[:, 1:] = np.inf, np.minimum.accumulate(entered - along, axis=1) + along
    return np.asarray(best[np.arange(len(takes)), lengths] / (lengths + len(query)))

"""CTC prefix beam search, constrained by a grammar or free."""

import math
from collections import defaultdict

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.prefix import Prefix, ScoredTokens, SearchSpace
from vsr_runtime.text.tokenizer import BLANK

BEAM = 32
# A language this small is searched in full. Its words may be ones that the network spells badly.
_EXHAUSTIVE_UP_TO = 500
# Without a grammar, each frame proposes its top-k tokens, down to this log-probability.
_TOP_K, _MIN_LOG_PROB = 10, -9.0
_LOG_ZERO = -math.inf
# The beam threshold, in nats. A prefix further behind the best survives only as the nearest to an end.
_MARGIN = 22.0
# The best prefixes stay even if they cannot finish in time, to show a sentence that broke off.
_UNFINISHED = 3

# Log-probabilities of a prefix's paths: those that end in a blank, those that end in its last token, and all.
_Beam = dict[Prefix, tuple[float, float, float]]


def beam_search(
    log_probs: Floats, space: SearchSpace, beam: int = BEAM, whole: bool = True
) -> list[ScoredTokens]:
    """Likeliest first. With `whole`, pruning keeps prefixes that can still finish within the clip."""
    margin = _MARGIN
    if space.graph and space.graph.prefixes <= _EXHAUSTIVE_UP_TO:
        beam, margin = max(beam, space.graph.prefixes), math.inf
    kept: _Beam = {space.root(): (0.0, _LOG_ZERO, 0.0)}
    for frames_left, frame in zip(range(len(log_probs) - 1, -1, -1), log_probs, strict=True):
        offered = [] if space.graph else _likeliest(frame, space)
        kept = _prune(
            _extend(kept, frame.tolist(), offered, margin), frames_left if whole else None, beam, margin
        )
    found = [
        ScoredTokens(prefix.tokens(), total + prefix.final_bonus, prefix.distance == 0)
        for prefix, (_, _, total) in kept.items()
    ]
    return sorted(found, key=lambda hypothesis: -hypothesis.log_prob)


def _likeliest(frame: Floats, space: SearchSpace) -> list[int]:
    plausible = np.setdiff1d(np.flatnonzero(frame > _MIN_LOG_PROB), space.text_tokenizer.unspoken)
    return list(plausible[frame[plausible].argsort()[-_TOP_K:]].tolist())


def _extend(kept: _Beam, frame: list[float], offered: list[int], margin: float) -> _Beam:
    """Extends each prefix by the tokens within the threshold, or else its likeliest, so it can finish."""
    extended: _Beam = {}
    floor = max(total for _, _, total in kept.values()) + max(frame) - margin if kept else _LOG_ZERO
    for prefix, (in_blank, _, total) in kept.items():
        tokens = offered or prefix.following
        near = [token for token in tokens if total + frame[token] > floor]
        for token in near or ([max(tokens, key=frame.__getitem__)] if tokens else ()):
            score = (in_blank if token == prefix.last else total) + frame[token]
            extended[prefix.then(token)] = (_LOG_ZERO, score, score)
    for prefix, (_, in_token, total) in kept.items():
        in_blank, in_token = total + frame[BLANK], in_token + frame[prefix.last]
        if prefix in extended:
            in_token = _log_add(in_token, extended[prefix][1])
        extended[prefix] = (in_blank, in_token, _log_add(in_blank, in_token))
    return extended


def _prune(extended: _Beam, frames_left: int | None, beam: int, margin: float) -> _Beam:
    """Stack pruning: keeps the best overall, and the best at each distance from a sentence's end.

    Prefixes that delay an uncertain word always score best, and would crowd out all that can still finish.
    """
    ranked = sorted(extended.items(), key=lambda item: item[1][2] + item[0].bonus, reverse=True)
    if frames_left is None or not ranked:
        return dict(ranked[:beam])
    kept: _Beam = {prefix: scores for prefix, scores in ranked[:_UNFINISHED] if scores[2] > _LOG_ZERO}
    at_distance: dict[int, int] = defaultdict(int)
    floor, nearest = ranked[0][1][2] - margin, math.inf
    for prefix, scores in ranked:
        distance = prefix.distance
        if distance > frames_left or scores[2] == _LOG_ZERO:
            continue
        if distance < nearest or (scores[2] > floor and (at_distance[distance] < 2 or len(kept) < beam)):
            kept[prefix], nearest = scores, min(distance, nearest)
            at_distance[distance] += 1
    return kept


def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high if low < high - 30 or low == _LOG_ZERO else high + math.log1p(math.exp(low - high))

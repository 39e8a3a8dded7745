"""Beam search token by token, scored by a decoder network and by CTC together (Watanabe et al., 2017)."""

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.ctc_prefix import CtcPrefixes
from vsr_runtime.decoding.prefix import Prefix, ScoredTokens, SearchSpace
from vsr_runtime.inference.kv_cache import KvCache, TextModel

CTC_WEIGHT = 0.1
# CTC scores only the decoder's likeliest tokens: this many for each place in the beam.
_SHORTLIST = 1.5
# A text this far behind the best finished one, in log-probability, is no alternative worth finishing.
_MARGIN = 4.0


def joint_search(
    model: TextModel, ctc_log_probs: Floats | None, space: SearchSpace, beam: int, longest: int
) -> list[ScoredTokens]:
    """Whole texts of up to `longest` tokens, likeliest first. Without CTC the decoder scores alone."""
    cache, prefixes, written = KvCache(model), [space.root()], np.zeros(1)
    ctc = None if ctc_log_probs is None else CtcPrefixes.empty(ctc_log_probs)
    finished: list[ScoredTokens] = []
    for left in range(int(min(longest, cache.room)), -1, -1):
        endings = _joint(written + cache.log_probs[:, model.spec.end], ctc.whole if ctc else None)
        endings += [prefix.final_bonus if prefix.distance == 0 else -np.inf for prefix in prefixes]
        parents, tokens = _candidates(prefixes, cache.log_probs, space, model.spec.end, beam, left)
        longer = written[parents] + cache.log_probs[parents, tokens]
        scores = _joint(longer, ctc.starting_with(parents, tokens) if ctc else None)
        if space.lm:
            scores += [prefixes[at].then(int(token)).bonus for at, token in zip(parents, tokens, strict=True)]
        # Endings compete for the beam's places, so a text cannot end where going on is far likelier.
        contest = np.concatenate([scores, endings])
        best = np.argsort(-contest, kind="stable")[:beam]
        best = best[np.isfinite(contest[best])]
        ended = best[best >= len(scores)] - len(scores)
        finished += [ScoredTokens(prefixes[at].tokens(), float(endings[at])) for at in ended]
        bar = max((hypothesis.log_prob for hypothesis in finished), default=-np.inf) - _MARGIN
        going = best[(best < len(scores)) & (contest[best] > bar)]
        if not len(going):
            break
        parents, tokens, written = parents[going], tokens[going], longer[going]
        prefixes = [prefixes[at].then(int(token)) for at, token in zip(parents, tokens, strict=True)]
        ctc = ctc and ctc.extended(parents, tokens)
        cache.extend(parents.tolist(), tokens.tolist())
    return sorted(finished, key=lambda hypothesis: -hypothesis.log_prob)


def _joint(written: np.ndarray, ctc: np.ndarray | None) -> np.ndarray:
    return written.copy() if ctc is None else (1 - CTC_WEIGHT) * written + CTC_WEIGHT * ctc


def _candidates(
    prefixes: list[Prefix], log_probs: Floats, space: SearchSpace, end: int, beam: int, left: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a prefix's index and a token, after which a sentence can end within `left` tokens."""
    if space.graph or not left:
        pairs = [
            (index, token)
            for index, prefix in enumerate(prefixes)
            for token, position in prefix.following.items()
            if position.distance < left
        ]
        parents, tokens = np.array(pairs, int).reshape(-1, 2).T
        return parents, tokens
    spoken = log_probs[:, : len(space.text_tokenizer)].copy()
    spoken[:, [token for token in (end, *space.text_tokenizer.unspoken) if token < spoken.shape[1]]] = -np.inf
    count = min(int(_SHORTLIST * beam), spoken.shape[1])
    tokens = np.argpartition(spoken, -count, axis=1)[:, -count:].ravel()
    parents = np.repeat(np.arange(len(prefixes)), count)
    possible = np.isfinite(spoken[parents, tokens])
    return parents[possible], tokens[possible]

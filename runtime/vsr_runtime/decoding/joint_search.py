"""Beam search token by token, scored by a decoder network and by CTC together (Watanabe et al., 2017).

An external language model joins them by shallow fusion.
"""

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.ctc_prefix import CtcPrefixes
from vsr_runtime.decoding.prefix import Prefix, ScoredTokens, SearchSpace
from vsr_runtime.inference.kv_cache import KvCache, TextModel

CTC_WEIGHT, LM_WEIGHT = 0.1, 0.3
# Below one, as a decoder network's internal language model already counts for part of the wording.
_NGRAM_WEIGHT = 0.5
# CTC scores only the decoder's likeliest tokens: this many for each place in the beam.
_SHORTLIST = 1.5
# A text this far behind the best finished one, in log-probability, is no alternative worth finishing.
_MARGIN = 4.0


def joint_search(
    model: TextModel,
    ctc_log_probs: Floats | None,
    space: SearchSpace,
    beam: int,
    longest: int,
    lm_weight: float = LM_WEIGHT,
) -> list[ScoredTokens]:
    """Whole texts of up to `longest` tokens, likeliest first. Without CTC the decoder scores alone."""
    decoder, prefixes, end = KvCache(model), [space.root()], model.spec.end
    lm = KvCache(model.lm) if model.lm and lm_weight else None
    ctc = None if ctc_log_probs is None else CtcPrefixes.empty(ctc_log_probs)
    # The n-gram scores are ratios to general English, so they also cancel the language model's share of it.
    ngram_weight = _NGRAM_WEIGHT + (lm_weight if lm else 0)
    decoded, prior = np.zeros(1), np.zeros(1)  # each prefix's score from the decoder, and from the LM
    finished: list[ScoredTokens] = []
    unfused: list[float] = []
    for left in range(int(min(longest, decoder.room)), -1, -1):
        parents, tokens = _candidates(prefixes, decoder.log_probs, space, end, beam, left)
        extended = decoded[parents] + decoder.log_probs[parents, tokens]
        scores = _joint(extended, ctc.starting_with(parents, tokens) if ctc else None)
        endings = _joint(decoded + decoder.log_probs[:, end], ctc.whole if ctc else None)
        endings += [ngram_weight * one.final_bonus if one.distance == 0 else -np.inf for one in prefixes]
        if space.lm:
            longer = (prefixes[at].then(int(token)) for at, token in zip(parents, tokens, strict=True))
            scores += [ngram_weight * one.bonus for one in longer]
        # Endings compete for the beam's places, so a text cannot end where going on is far likelier.
        parents = np.concatenate([parents, np.arange(len(prefixes))])
        tokens = np.concatenate([tokens, np.full(len(prefixes), end)])
        scores = np.concatenate([scores, endings])
        prior = prior[parents] + (lm_weight * lm.log_probs[parents, tokens] if lm else 0)
        fused = scores + prior
        best = np.argsort(-fused, kind="stable")[:beam]
        best = best[np.isfinite(fused[best])]
        for at in best[tokens[best] == end]:
            finished.append(ScoredTokens(prefixes[parents[at]].tokens(), float(fused[at])))
            unfused.append(scores[at])
        bar = max((one.log_prob for one in finished), default=-np.inf) - _MARGIN
        going = best[(tokens[best] != end) & (fused[best] > bar)]
        if not len(going):
            break
        parents, tokens, prior = parents[going], tokens[going], prior[going]
        decoded = decoded[parents] + decoder.log_probs[parents, tokens]
        prefixes = [prefixes[at].then(int(token)) for at, token in zip(parents, tokens, strict=True)]
        ctc = ctc and ctc.extended(parents, tokens)
        for cache in filter(None, (decoder, lm)):
            cache.extend(parents.tolist(), tokens.tolist())
    return _renormalised(finished, unfused)


def _joint(decoded: np.ndarray, ctc: np.ndarray | None) -> np.ndarray:
    return decoded if ctc is None else (1 - CTC_WEIGHT) * decoded + CTC_WEIGHT * ctc


def _renormalised(found: list[ScoredTokens], unfused: list[float]) -> list[ScoredTokens]:
    """Best first. The language model moves probability between the texts, and leaves their total as it was.

    Otherwise its cost for every token would drive a long text's confidence to zero.
    """
    found = sorted(found, key=lambda one: -one.log_prob)
    fused, total = (float(np.logaddexp.reduce(own)) for own in ([one.log_prob for one in found], unfused))
    return [ScoredTokens(one.tokens, one.log_prob - fused + total) for one in found]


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

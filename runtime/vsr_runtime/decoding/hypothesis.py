"""A search's hypotheses to a transcript: the best one's words, their times and how sure they are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.alignment import align_tokens, frames_needed, word_slices, word_spans
from vsr_runtime.decoding.ctc_prefix import text_log_prob
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.transcript import Alternative, Hypothesis, Word
from vsr_runtime.errors import LabelError
from vsr_runtime.limits import FPS
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import Tokenizer

MOST_ALTERNATIVES = 5


def transcript_of(
    hypotheses: Sequence[ScoredTokens],
    space: SearchSpace,
    log_probs: Floats,
    tokenizer: Tokenizer,
    start: float,
) -> Hypothesis:
    """`tokenizer` is that of the CTC head, which times the words whoever wrote them."""
    sentences = [_words(hypothesis.tokens, space) for hypothesis in hypotheses]
    if not sentences or not (best := sentences[0]):
        return Hypothesis(reason="no speech" if sentences else "no match")
    scores = np.array([hypothesis.log_prob for hypothesis in hypotheses])
    whole = np.logaddexp.reduce(scores)
    shares = np.exp(scores - whole)
    agreement = [
        sum(share for share, other in zip(shares, sentences, strict=True) if _agrees(best, other, index))
        for index in range(len(best))
    ]
    own_tokens = hypotheses[0].tokens if space.text_tokenizer is tokenizer else _respelled(best, tokenizer)
    spans, fits = aligned(own_tokens, len(best), log_probs, tokenizer)
    texts: dict[str, float] = defaultdict(float)
    for words, share in zip(sentences, shares.tolist(), strict=True):
        texts[space.graph.grammar.spelling(words) if space.graph else " ".join(words)] += share
    alternatives = tuple(Alternative(text, min(share, 1.0)) for text, share in texts.items() if text)
    # Free text also competes with all that the search passed by.
    confidence = alternatives[0].share * (1.0 if space.graph else float(np.exp(min(whole, 0))))
    return Hypothesis(
        alternatives[0].text,
        confidence,
        timed_words(best, spans, agreement, start),
        alternatives=alternatives[:MOST_ALTERNATIVES],
        fits=fits,
        entropies=entropies_of(log_probs, spans),
        ctc_loss=-text_log_prob(log_probs, own_tokens) if own_tokens else 0.0,
        clip_entropy=entropy(log_probs),
    )


def entropy(log_probs: Floats) -> float:
    return -float((np.exp(log_probs) * np.maximum(log_probs, -100)).sum())


def entropies_of(log_probs: Floats, spans: Floats) -> tuple[float, ...]:
    frames = (log_probs[math.floor(start) : math.ceil(end)] for start, end in spans)
    return tuple(entropy(own) / max(len(own), 1) for own in frames)


def timed_words(
    words: Sequence[str], spans: Floats, confidences: Sequence[float], start: float
) -> tuple[Word, ...]:
    times = (start + spans / FPS).round(3).tolist()
    return tuple(
        Word(word, begin, end, min(float(confidence), 1.0))
        for word, (begin, end), confidence in zip(words, times, confidences, strict=True)
    )


def _words(tokens: Sequence[int], space: SearchSpace) -> list[str]:
    words = [space.text_tokenizer.spell(tokens[word]) for word in word_slices(tokens, space.text_tokenizer)]
    # A language model may add punctuation.
    return words if isinstance(space.text_tokenizer, Tokenizer) else list(spoken_words(" ".join(words)))


def _respelled(words: Sequence[str], tokenizer: Tokenizer) -> list[int]:
    with suppress(LabelError):
        return tokenizer.encode(words)
    return []


def aligned(
    tokens: Sequence[int], words: int, log_probs: Floats, tokenizer: Tokenizer
) -> tuple[Floats, tuple[float, ...]]:
    """Each word's span in frames, and the mean log-probability of its tokens there."""
    if tokens and frames_needed(tokens) <= len(log_probs):
        frames, slices = align_tokens(log_probs, tokens), word_slices(tokens, tokenizer)
        peaks = np.array([log_probs[a:b, token].max() for token, (a, b) in zip(tokens, frames, strict=True)])
        return word_spans(frames, slices, len(log_probs)), tuple(float(peaks[word].mean()) for word in slices)
    # CTC cannot spell this text, or not in so few frames, so its words share the clip.
    bounds = np.linspace(0, len(log_probs), words + 1)
    return np.column_stack([bounds[:-1], bounds[1:]]), (0.0,) * words


def _agrees(best: list[str], other: list[str], index: int) -> bool:
    """Whether `other` has this word in the same place, counted from either end."""
    places = (index, index + len(other) - len(best))
    return any(0 <= place < len(other) and other[place] == best[index] for place in places)

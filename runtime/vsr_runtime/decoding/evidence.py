"""How well a clip bears out a text, word by word and as a whole. What else might be said plays no part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.alignment import align_tokens, frames_needed, word_slices, word_spans
from vsr_runtime.decoding.hypothesis import Evidence
from vsr_runtime.decoding.transcript import Word
from vsr_runtime.formats.calibration import Feature
from vsr_runtime.inference.encoding import Encoding, SpeechClass
from vsr_runtime.limits import FPS
from vsr_runtime.text.tokenizer import BLANK, Tokenizer
from vsr_runtime.vision.quality import HARMLESS_FRAMES

# In nats: what a token that CTC cannot place at all counts as.
_NO_FIT = 10.0
_LOSS_BOUNDS, _ENTROPY_BOUNDS = (0.01, 8.0), (0.01, 3.0)
_WORD_FRAMES = 6
# A floor on the entropy per token, so that its logarithm saturates.
_LOW_ENTROPY = 0.5


@dataclass(frozen=True)
class Fit:
    spans: Floats
    """(words, 2), in frames."""
    losses: Floats
    """For each word, minus the mean log-probability of its tokens at their peaks."""
    evidence: Evidence


def fit_of(tokens: Sequence[int], words: int, encoding: Encoding, tokenizer: Tokenizer) -> Fit:
    """`tokens` is empty for a text that CTC cannot spell, which then fits as badly as a text can."""
    log_probs = encoding.log_probs
    if tokens and frames_needed(tokens) <= len(log_probs):
        frames, slices = align_tokens(log_probs, tokens), word_slices(tokens, tokenizer)
        path = np.full(len(log_probs), BLANK)
        for token, (start, end) in zip(tokens, frames, strict=True):
            path[start:end] = token
        peaks = np.array([log_probs[a:b, token].max() for token, (a, b) in zip(tokens, frames, strict=True)])
        spans, losses = (
            word_spans(frames, slices, len(path)),
            np.array([-peaks[word].mean() for word in slices]),
        )
        behind = log_probs.max(axis=1) - log_probs[np.arange(len(path)), path]
    else:
        bounds = np.linspace(0, len(log_probs), words + 1)
        spans, losses = np.column_stack([bounds[:-1], bounds[1:]]), np.full(words, _NO_FIT)
        behind = np.full(len(log_probs), _NO_FIT)
    regions, count = frames_of(spans), max(len(tokens), words)
    outside = _outside(regions, len(log_probs))
    free = [
        token for token, _ in groupby(log_probs.argmax(axis=1).tolist()) if token not in tokenizer.unspoken
    ]
    # A gap is how far the text's best path falls behind free decoding.
    evidence: dict[Feature, float] = {
        "worst_word_gap": math.log1p(max(behind[region].sum() for region in regions)),
        "mean_gap": math.log(0.05 + behind.sum() / count),
        "gap_outside_words": math.log1p(behind[outside].sum()),
        "extra_words": math.log1p(max(sum(map(tokenizer.starts_word, free)) - words, 0)),
        "extra_tokens": math.log1p(max(len(free) - count, 0)),
        "worst_word_loss": math.log1p(losses.max()),
        "mean_loss": math.log(0.05 + losses.mean()),
        "entropy": math.log(_LOW_ENTROPY + entropy(log_probs) / count),
        "brevity": 1 / math.sqrt(count),
    }
    if encoding.speech is not None:
        evidence |= _speech_evidence(np.exp(encoding.speech), regions, outside)
    return Fit(spans, losses, evidence)


def movement_evidence(words: Sequence[Word], moving: np.ndarray, made_up: np.ndarray) -> Evidence:
    """What the pictures say of these words, whatever the network made of them."""
    if not words:
        return {}
    gap = max((len(list(run)) for is_made_up, run in groupby(made_up.tolist()) if is_made_up), default=0)
    regions = frames_of(np.array([(word.start, word.end) for word in words]) * FPS)
    shares = [moving[min(one.start, len(moving) - 1) : one.stop + 1].mean() for one in regions]
    letters = sum(len(one.word) + 1 for one in words)
    return {
        "made_up_frames": max(gap - HARMLESS_FRAMES, 0),
        "movement_outside_words": math.log1p(moving[_outside(regions, len(moving))].sum()),
        "stillest_word": 1 - float(min(shares)),
        "slowness": math.log(FPS * (words[-1].end - words[0].start) / letters),
    }


def _outside(regions: Sequence[slice], frames: int) -> np.ndarray:
    outside = np.ones(frames, bool)
    for region in regions:
        outside[region] = False
    return outside


def frames_of(spans: Floats) -> list[slice]:
    return [slice(math.floor(start), max(math.ceil(end), math.floor(start) + 1)) for start, end in spans]


def _speech_evidence(chances: Floats, regions: list[slice], outside: np.ndarray) -> dict[Feature, float]:
    babble, silence = chances[:, SpeechClass.BABBLE], chances[:, SpeechClass.SILENCE]
    return {
        "babble": logit(babble.sum() / max((1 - silence).sum(), 1)),
        "worst_babble": logit(np.convolve(babble, np.ones(_WORD_FRAMES)).max() / _WORD_FRAMES),
        "most_silent_word": float(max(silence[region].mean() for region in regions)),
        "speech_outside_words": math.log1p((1 - silence[outside]).sum()),
    }


def word_features(
    words: Sequence[str], shares: Sequence[float], losses: Floats, entropies: Sequence[float], overall: float
) -> Floats:
    """(words, 8). `overall` is the clip's entropy for each letter."""
    return np.column_stack(
        [
            np.ones(len(shares)),
            [logit(share) for share in shares],
            np.log(np.clip(losses, *_LOSS_BOUNDS)),
            *np.log(np.clip([entropies, [overall] * len(shares)], *_ENTROPY_BOUNDS)),
            [logit(share, 1e-9) / 3 for share in shares],  # this scale tells few rivals from none
            [(share < 1 - 1e-6) / len(word) for word, share in zip(words, shares, strict=True)],
            np.full(len(shares), math.log(0.05 + losses.mean())),  # how well this face is read
        ]
    )


def features_of_words(words: Sequence[str], shares: Sequence[float], fit: Fit, log_probs: Floats) -> Floats:
    entropies = [entropy(log_probs[own]) / max(len(log_probs[own]), 1) for own in frames_of(fit.spans)]
    return word_features(words, shares, fit.losses, entropies, entropy(log_probs) / sum(map(len, words)))


def entropy(log_probs: Floats) -> float:
    return -float((np.exp(log_probs) * np.maximum(log_probs, -100)).sum())


def logit(chance: float, least: float = 1e-3) -> float:
    chance = min(max(float(chance), least), 1 - least)
    return math.log(chance / (1 - chance))

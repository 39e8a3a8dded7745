"""Turns the takes of a user's own phrases into the templates that their prompt carries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.pauses import span_of, spoken_frames
from vsr_runtime.errors import EnrolmentError
from vsr_runtime.formats.templates import TemplateIndex, Templates
from vsr_runtime.phrases.templates import centred, phrase_distances, project
from vsr_runtime.text.normalisation import spoken_words
from vsr_train.data.footage import HeldFootage
from vsr_train.data.takes import Take
from vsr_train.training.validation import Reading, TorchEncoding

_MOST_VALUES = 140_000
_MOST_TOKENS = 96
_WIDTHS = (8, 40)
_FRAMES_PER_DIMENSION = 15
_TAKES_KEPT = (5, 4, 3, 2, 1)
_USUAL_LIMIT, _LIMITS, _LIMIT_OVER_TYPICAL = 0.6, (0.45, 0.7), 1.5


def trimmed(read: Reading) -> Reading:
    """As the runtime reads with templates: once to find the speech, and again without what surrounds it."""

    def again(take: Take) -> TorchEncoding:
        first, end = span_of(spoken_frames(read(take).log_probs), take.frames)
        return read(replace(take, footage=HeldFootage(take.crops[first:end], take.lips[first:end])))

    return again


def make_templates(read: Reading, takes: Sequence[Take], phrases: Sequence[str]) -> Templates | None:
    """`read` is trimmed. None if no take says a phrase."""
    places = {spoken_words(phrase): place for place, phrase in enumerate(phrases)}
    seen = _within_budget(
        [(places[take.words], read(take).log_probs) for take in takes if take.words in places]
    )
    if not seen:
        return None
    everything = np.concatenate([log_probs for _, log_probs in seen])
    tokens = tuple(sorted(np.argsort(-everything.max(axis=0))[:_MOST_TOKENS].tolist()))
    width = int(np.clip(len(everything) // _FRAMES_PER_DIMENSION, *_WIDTHS))
    projection = _whitening(centred(everything, tokens), min(width, _MOST_VALUES // len(everything)))
    index = TemplateIndex(
        tuple(place for place, _ in seen), tuple(len(own) for _, own in seen), tokens, _USUAL_LIMIT
    )
    return Templates(index, projection, _rounded(project(everything, tokens, projection)))


def limit_for(templates: Templates, read: Reading, repeats: Sequence[Take], phrases: Sequence[str]) -> float:
    """Well beyond how far from its phrase a take lies that the templates and the prompt have not seen."""
    spoken = list(map(spoken_words, phrases))
    found = (
        phrase_distances(templates, read(take).log_probs).get(spoken.index(take.words)) for take in repeats
    )
    distances = [distance for distance in found if distance is not None]
    typical = _LIMIT_OVER_TYPICAL * np.median(distances) if distances else _USUAL_LIMIT
    return round(float(np.clip(typical, *_LIMITS)), 3)


def with_limit(templates: Templates, limit: float) -> Templates:
    return replace(templates, index=replace(templates.index, limit=limit))


def _within_budget(seen: list[tuple[int, Floats]]) -> list[tuple[int, Floats]]:
    """Takes are given up before detail is."""
    for most in _TAKES_KEPT:
        counts, kept = Counter[int](), []
        for place, log_probs in seen:
            counts[place] += 1
            kept += [(place, log_probs)] if counts[place] <= most else []
        frames = sum(len(log_probs) for _, log_probs in kept)
        if frames * _WIDTHS[most > 2] <= _MOST_VALUES:
            return kept
    raise EnrolmentError("these phrases are too many or too long for one prompt. Enrol them in smaller sets.")


def _whitening(frames: Floats, width: int) -> Floats:
    """Letters that the network spells loudly would otherwise drown all else that it sees."""
    mean = frames.mean(axis=0)
    _, spreads, directions = np.linalg.svd((frames - mean) / np.sqrt(len(frames)), full_matrices=False)
    weights = directions[:width].T / np.maximum(spreads[:width], 0.02)
    return _rounded(np.vstack([-mean @ weights, weights]))


def _rounded(values: Floats) -> Floats:
    return values.astype(np.float16).astype(np.float32)

"""Builds books of many sizes from one person's takes, and tries the rest on them, for the verifier to
learn from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from vsr_calibration import staging
from vsr_calibration.regression import REAL_TALK, Example
from vsr_runtime.decoding.hypothesis import Hypothesis
from vsr_runtime.decoding.transcript import Word
from vsr_runtime.formats.takes import OTHER, Sample
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.limits import FPS
from vsr_runtime.phrases.matcher import PhraseMatcher
from vsr_runtime.phrases.take_set import Take, TakeSet
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.streaming.takes import sample_of_speech
from vsr_runtime.vision.gaps import LONGEST_BRIDGE_FRAMES
from vsr_runtime.vision.lip_clip import LipClip

_BOOKS, _TRIES = 20, 30
_TAKES = (1, 2, 3, 3, 4, 4, 5, 3)
_Tried = tuple[int, int, str, Speech, Sample]
"""A take's phrase and number, what was staged from it, and how the network saw that."""


def phrase_examples(
    takes: Sequence[tuple[str, LipClip]], encode: Encode, first_number: int = 0
) -> Iterator[Example]:
    """A phrase that a book lacks is that person's other speech."""
    rng, texts = np.random.default_rng(0), list(dict.fromkeys(text for text, _ in takes))
    seen: dict[str, list[_Tried]] = defaultdict(list)
    for number, (text, clip) in enumerate(takes):
        for kind, staged in _staged(clip, takes[int(rng.integers(len(takes)))][1], rng):
            if (speech := speech_of(staged)) is not None:
                seen[kind].append(
                    (texts.index(text), number, kind, speech, sample_of_speech(speech, encode, ""))
                )
    for book in range(_BOOKS if len(texts) > 1 else 0):
        # Small books are the easier to fool, so each doubling of the size gets as many.
        size = min(round(len(texts) ** ((book + 0.5) / _BOOKS)), len(texts) - 1)
        phrases, order = rng.permutation(len(texts)).tolist(), rng.permutation(len(seen["whole"]))
        kept: list[_Tried] = []
        for phrase in phrases[: size + (book % 5 == 4 and size + 1 < len(texts))]:
            own = [seen["whole"][index] for index in order if seen["whole"][index][0] == phrase]
            kept += own[: min(_TAKES[book % len(_TAKES)], max(len(own) - 1, 1))]
        allowed = {phrase: texts[phrase] for phrase, *_ in kept if phrase in phrases[:size]}
        own_takes = [Take.of(sample, phrase if phrase in allowed else OTHER) for phrase, *_, sample in kept]
        if len({take.record.phrase for take in own_takes}) < 2:  # no reader takes such a book
            continue
        matcher, used = PhraseMatcher(TakeSet(own_takes), allowed), {number for _, number, *_ in kept}
        for kind, group in seen.items():
            for listed in (True, False) if kind == "whole" else (True,):
                new = [one for one in group if one[1] not in used and (one[0] in allowed) == listed]
                for index in rng.permutation(len(new))[: _TRIES if kind == "whole" else _TRIES // 5]:
                    yield _example(new[index], matcher, first_number)


def _example(tried: _Tried, matcher: PhraseMatcher, first_number: int) -> Example:
    phrase, number, kind, speech, sample = tried
    best, _, evidence = matcher.nearest(sample.frames, sample.duration)
    words = (Word(matcher.allowed[best], 0, 0, 1),)
    hypothesis = Hypothesis(matcher.mode, words=words, evidence={**evidence, **speech.evidence(())})
    right = best == phrase and kind in ("whole", "between rests")
    kind = REAL_TALK if kind in ("whole", "between rests") else kind
    return Example(hypothesis, [words[0].word] if right else None, kind, first_number + number)


def _staged(clip: LipClip, other: LipClip, rng: np.random.Generator) -> Iterator[tuple[str, LipClip]]:
    yield "whole", clip
    if (speech := speech_of(clip)) is None or (aside := speech_of(other)) is None:
        return
    (first, end), (other_first, other_end) = _bounds(speech, clip), _bounds(aside, other)
    middle, talk = (first + end) // 2, other.between(other_first, other_end)
    yield "between rests", staging.part_of(clip, 0, len(clip))
    yield "half", staging.part_of(clip, *((first, middle) if rng.random() < 0.5 else (middle, end)))
    yield "inside other talk", staging.joined(*[talk, clip.between(first, end)][:: rng.choice([-1, 1])])
    yield "chewing", staging.chewing(clip, first, end, rng)
    yield (
        "a word lost",
        staging.with_gap(clip, int(rng.integers(first, middle + 1)), LONGEST_BRIDGE_FRAMES - 1),
    )


def _bounds(speech: Speech, clip: LipClip) -> tuple[int, int]:
    moves = speech.ticks[speech.moving] + round((speech.start - clip.start) * FPS)
    return max(int(moves[0]) - 2, 0), int(moves[-1]) + 1

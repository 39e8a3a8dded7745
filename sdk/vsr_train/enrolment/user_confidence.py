"""Refits confidences to one user, on the clips that their prompt had not seen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vsr_calibration.confidence import Example, fit_confidence, views_of
from vsr_runtime.decoding.confidence import OWN_PHRASES
from vsr_runtime.decoding.decoder import Decoder
from vsr_runtime.formats.calibration import Calibration, Calibrations
from vsr_runtime.phrases.phrase_matcher import PhraseMatcher
from vsr_train.data.footage import HeldFootage
from vsr_train.data.takes import Take
from vsr_train.training.validation import Reading

_FEWEST_WITHOUT_A_PRIOR = 8


def refit(
    decoder: Decoder, read: Reading, takes: Sequence[Take], mode: str, engine: Calibrations
) -> Calibrations:
    """A few clips can adjust an engine's calibration. Own phrases have none, and need more."""
    priors = {OWN_PHRASES: Calibration(), **engine} if len(takes) >= _FEWEST_WITHOUT_A_PRIOR else engine
    examples: dict[str, list[Example]] = defaultdict(list)
    for seed, take in enumerate(takes if mode in engine or isinstance(decoder, PhraseMatcher) else ()):
        for crops in views_of(take.crops, seed):
            hypothesis = decoder.decode(read(replace(take, footage=HeldFootage(crops, take.lips))))
            if hypothesis.reason is None:
                examples[OWN_PHRASES if hypothesis.by_template else mode].append((hypothesis, take.words))
    return {name: fit_confidence(own, priors[name]) for name, own in examples.items() if name in priors}

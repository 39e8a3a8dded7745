"""Refits the verifier to one user, on the clips that their prompt had not seen."""

from collections.abc import Sequence

from vsr_calibration.engine_confidence import by_mode
from vsr_calibration.regression import fit_calibration
from vsr_calibration.text_examples import TextExamples
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.vision.lip_clip import LipClip
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.training_clip import TrainingClip
from vsr_train.training.validation import Reading

_MOST_CLIPS = 8


def refit(
    backbone: Backbone, read: Reading, takes: Sequence[TrainingClip], engine: Calibrations
) -> Calibrations:
    """A few clips can adjust an engine's calibration, but cannot stand in for one."""
    if not engine:
        return {}
    clips = [(LipClip(take.crops, backbone.config.network.crop), take.words) for take in takes[:_MOST_CLIPS]]
    staged = TextExamples(read, backbone.lexicon, backbone.grammar, clips, free=backbone.grammar is None)
    examples = by_mode(example for number in range(len(clips)) for example in staged.of_clip(number))
    return {mode: fit_calibration(own, engine[mode]) for mode, own in examples.items() if mode in engine}

"""What each name in a study stands for: a backbone, and how it is adapted."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch

from vsr_runtime.errors import TrainingError
from vsr_runtime.progress import OnProgress, Progress
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.corpus import Corpus
from vsr_train.data.footage import cached_footage
from vsr_train.data.loading import load_takes
from vsr_train.data.training_clip import TrainingClip
from vsr_train.methods.adaptation import Adaptation
from vsr_train.methods.recipe import Recipe, default_recipe
from vsr_train.recipes.grid import PatternObjective
from vsr_train.recipes.presets import preset_of
from vsr_train.study.adversarial import REVERSAL, AdversarialObjective
from vsr_train.study.fine_tuning import PARTS, FineTuning
from vsr_train.study.speaker_code import SpeakerCode, SpeakerCodeObjective
from vsr_train.study.speakers import Speaker
from vsr_train.training.objective import Objective, objective_for
from vsr_train.training.process_group import ProcessGroup
from vsr_train.training.settings import TrainingSettings
from vsr_train.training.trainer import Trainer, restore_checkpoint, save_checkpoint

NONE, SPEAKER_CODE, ADVERSARIAL = "none", "speaker-code", "adversarial"
NEEDS_CORPUS = (SPEAKER_CODE, ADVERSARIAL)
_FINE_TUNING = {f"finetune-{part}": FineTuning(part) for part in PARTS}
BASELINES = (NONE, *_FINE_TUNING, *NEEDS_CORPUS)
_ADVERSARIAL_RATE_SHARE = 0.1
_STEPS_BETWEEN_CHECKPOINTS = 100


def canonical_name(method: str, backbone: Backbone) -> str:
    name = method.strip().lower()
    if name in BASELINES:
        return name
    try:
        recipe = default_recipe(backbone.network) if name == "default" else Recipe.parse(name)
    except TrainingError as error:
        raise TrainingError(f"{error} The baselines are {', '.join(BASELINES)}.") from error
    recipe.slots(backbone.network)
    return str(recipe)


@dataclass(frozen=True)
class Baseline:
    backbone: Backbone
    adaptation: Adaptation | None
    origin: str = ""
    """Stands for the training that a baseline had before it met the user."""


@dataclass(frozen=True)
class Baselines:
    backbone: Backbone
    corpus: Corpus | None
    """The training speakers, for the two baselines that learn from them."""
    held_out: Sequence[Speaker]
    steps: int
    folder: Path
    cache: Path
    on_progress: OnProgress

    def called(self, name: str, rate: float) -> Baseline:
        if name == NONE:
            return Baseline(self.backbone, None)
        if name not in NEEDS_CORPUS:
            return Baseline(self.backbone, _FINE_TUNING.get(name) or Recipe.parse(name))
        if self.backbone.language_model is not None:
            raise TrainingError(
                f"{name} retrains the network, which a language-model decoder does not allow."
            )
        settings, tokenizer = (
            replace(self._settings, prompted=0),
            self.backbone.tokenizer,
        )
        speakers = sorted({take.speaker for take in self._takes})
        torch.manual_seed(0)
        inner = objective_for(copy.deepcopy(self.backbone.network), tokenizer, self._takes, settings)
        if isinstance(inner, PatternObjective):  # a random head's gradients would undo the training
            torch.nn.init.zeros_(inner.frame_head.weight)
        if name == SPEAKER_CODE:
            codes = SpeakerCodeObjective(inner, speakers)
            return Baseline(
                self.backbone, SpeakerCode(codes), self._train(codes, name, settings.learning_rate)
            )
        # It has nothing to tune per user, so `rate` scales the reversed gradient.
        invariant = AdversarialObjective(inner, speakers, REVERSAL * rate)
        origin = self._train(invariant, f"{name}-{rate:g}", settings.learning_rate * _ADVERSARIAL_RATE_SHARE)
        return Baseline(
            replace(self.backbone, network=invariant.network.eval().requires_grad_(False)), None, origin
        )

    @cached_property
    def _settings(self) -> TrainingSettings:
        return preset_of(self.backbone.config.network).suited_to([take.words for take in self._takes])

    @cached_property
    def _takes(self) -> list[TrainingClip]:
        assert self.corpus is not None
        network, (splits, unpaired) = self.backbone.config.network, self.corpus.read()
        crop = partial(cached_footage, spec=network.crop, cache=self.cache)
        names = {speaker.name.casefold() for speaker in self.held_out}
        paths = {clip.path.resolve() for speaker in self.held_out for clip in speaker.enroll + speaker.test}
        clips = [
            c for c in splits["train"] if c.speaker.casefold() not in names and c.path.resolve() not in paths
        ]
        takes, _ = load_takes(clips, unpaired, self.backbone, crop, self.on_progress)
        if len({take.speaker for take in takes}) < 2:
            raise TrainingError(
                f"{self.corpus.folder}: these baselines need two named training speakers or more."
            )
        return takes

    def _train(self, objective: Objective, name: str, rate: float) -> str:
        settings = replace(self._settings, steps=self.steps, learning_rate=rate)
        clips = [(Path(take.name).name, take.words, take.speaker, take.spans is None) for take in self._takes]
        run = hashlib.sha256(repr((self.backbone.config.backbone, settings, clips)).encode()).hexdigest()
        checkpoint = self.folder / f"{name}-{run[:12]}.safetensors"
        trainer = Trainer(objective, self._takes, self.backbone.tokenizer, settings, ProcessGroup())
        if checkpoint.exists():
            restore_checkpoint(trainer, checkpoint, run)
        for _ in trainer.steps():
            if trainer.step % _STEPS_BETWEEN_CHECKPOINTS == 0 or trainer.step == self.steps:
                save_checkpoint(trainer, checkpoint, run)
            self.on_progress(Progress(f"training {name}", trainer.step, self.steps))
        return run

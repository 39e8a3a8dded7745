"""Tunes one user's tensors on a frozen backbone: the vision level, and then any at the language level."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import torch

from vsr_runtime.decoding.alignment import align_tokens, word_slices, word_spans
from vsr_runtime.errors import EnrolmentError
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_train.backbones.backbone import Backbone
from vsr_train.data.batches import AugmentationConfig, Batch, Batches
from vsr_train.data.footage import Footage, HeldFootage
from vsr_train.data.training_clip import TrainingClip
from vsr_train.enrolment.tuning_loss import TuningLoss
from vsr_train.hardware import Hardware
from vsr_train.methods.adaptation import Adaptation, Level, Values
from vsr_train.networks.lip_reader import LipReader, Result
from vsr_train.training.losses import real_frames
from vsr_train.training.validation import Reading, adapted_reading

_WARM_UP_STEPS = 10
_POOL_BATCHES = 24
_LARGE_PARAMETERS = 50_000_000
# The methods' rates were chosen at this width. In a wider layer, more weights move the same output.
_USUAL_WIDTH = 128
# Tuned weights overfit a minute of video. Prompts underfit it, and strong augmentation only slows them.
_FOR_WEIGHTS = AugmentationConfig(8, 0.8, 0.02, timing=1.1, shape=1.0, appearance=0.8, disfluent=0.25)
_FOR_PROMPTS = AugmentationConfig(4, 0.8, 0.02, timing=0.7, shape=0.4, appearance=0.3, disfluent=0.2)


@dataclass(frozen=True)
class TuningSettings:
    steps: int | None = None
    """At the vision level. By default, the most that any of the methods declares."""
    rate_scale: float = 1.0
    """Multiplies each method's own learning rate."""
    augmentation: AugmentationConfig | None = None
    """By default, what suits the method."""
    language_steps: int | None = None
    frames_at_once: int = 800
    """A batch of long clips goes through the network in parts, which bounds the memory."""


def default_tuning(network: LipReader) -> TuningSettings:
    """A large network takes seconds a step on a processor, so it takes fewer and longer steps."""
    is_large = sum(weight.numel() for weight in network.parameters()) > _LARGE_PARAMETERS
    return TuningSettings(steps=100, rate_scale=1.3, frames_at_once=400) if is_large else TuningSettings()


class _Stage:
    """The tensors of one level, and their optimiser."""

    def __init__(self, level: Level, values: Values, rates: dict[str, float], steps: int) -> None:
        self.level, self.values = level, values
        self.step, self.steps = 0, steps
        # The fused step costs one call for each group.
        groups = [
            {"params": [value for name, value in values.items() if rates[name] == rate], "lr": rate}
            for rate in sorted(set(rates.values()))
        ]
        self.optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser, lambda step: min((step + 1) / _WARM_UP_STEPS, 1, 2 * (1 - step / steps))
        )


class Tuner:
    """The network stays in evaluation mode throughout, so BatchNorm is frozen along with the weights."""

    def __init__(
        self,
        backbone: Backbone,
        adaptation: Adaptation,
        settings: TuningSettings,
        seed: int,
        earlier: Values | None = None,
        new_share: float = 1.0,
    ) -> None:
        """`earlier` is a prompt to go on from, and `new_share` the new clips' share of all.

        The earlier clips are gone, so against forgetting the result is both prompts' weighted mean.
        """
        self._new_share = new_share
        self._augmentation = _FOR_PROMPTS if adaptation.is_prompt else _FOR_WEIGHTS
        # Data echoing (arXiv 1907.05550) goes twice through each pool of batches, where making them is dear.
        self._passes = 2 if adaptation.is_prompt or not adaptation.changes_front_end else 1
        self._hardware = Hardware.best()
        self._network = self._hardware.place(backbone.network)
        self.backbone, self._adaptation, self.seed = backbone, adaptation, seed
        self._resumed, self._settings = earlier is not None, settings
        start = earlier or adaptation.initial(self._network, torch.Generator().manual_seed(seed))
        self._start = {name: value.to(self._hardware.device) for name, value in start.items()}
        self._values = {name: value.clone().requires_grad_() for name, value in self._start.items()}
        self._stages = list(self._plan())
        self.steps = sum(stage.steps for stage in self._stages)
        self._scaler = self._hardware.scaler()

    def values(self, strength: float = 1.0) -> Values:
        """Interpolated from the start by `strength`, and rounded to float16 as the prompt file is."""
        return {
            name: self._start[name].lerp(value.detach(), strength * self._new_share).half().float()
            for name, value in self._values.items()
        }

    def reading(self, strength: float = 1.0) -> Reading:
        return adapted_reading(self._network, self._adaptation, self.values(strength))

    def tune(self, takes: Sequence[TrainingClip], share: float, on_step: Callable[[int], None]) -> None:
        """Takes each level in turn to this share of its steps."""
        read = self.reading()
        timed = [replace(self._with_spans(take, read), speaker="") for take in takes]
        for stage in self._stages:
            loss = TuningLoss(self.backbone, takes, learns_wording=stage.level == "language")
            steps = range(stage.step, round(share * stage.steps))
            for parts in self._echoed(self._batches(timed, stage.level), steps):
                self._step(stage, parts, loss)
                on_step(sum(one.step for one in self._stages))

    def _plan(self) -> Iterator[_Stage]:
        settings, adaptation = self._settings, self._adaptation
        asked: dict[Level, int | None] = {"vision": settings.steps, "language": settings.language_steps}
        for level, steps in asked.items():
            own = {name: value for name, value in self._values.items() if adaptation.level(name) == level}
            scale = settings.rate_scale
            if level == "vision" and self._network.config.back_end.kind == "conformer":
                scale *= math.sqrt(min(_USUAL_WIDTH / self._network.width, 1))
            if own:
                rates = {name: adaptation.learning_rate(name) * scale for name in own}
                yield _Stage(level, own, rates, steps or max(map(adaptation.steps, own)))

    def _batches(self, takes: Sequence[TrainingClip], level: Level) -> Batches:
        drawn, grammar = self._settings.augmentation or self._augmentation, self.backbone.grammar
        if level == "language":  # spliced sentences have no word order to learn
            drawn = replace(drawn, spliced=0)
        # Shown sentences alone, a speech head learns that any speech is one, and talk turns into commands.
        if self._network.speech_head is None or grammar is None:
            drawn = replace(drawn, size=round(drawn.size * (1 - drawn.disfluent)), disfluent=0)
        classes = grammar.choices if grammar else None
        return Batches(takes, self._network.config, self.backbone.tokenizer, drawn, self.seed, classes)

    def _echoed(self, batches: Batches, steps: range) -> Iterator[list[Batch]]:
        for first in range(0, len(steps), _POOL_BATCHES * self._passes):
            own = steps[first : first + _POOL_BATCHES * self._passes]
            pool = (self._prepared(batches[step]) for step in own[:: self._passes])
            yield from islice(cycle(pool), len(own))

    def _prepared(self, batch: Batch) -> list[Batch]:
        """In parts that fit the memory. A front end that nothing changes is run here, once for all passes."""
        rows, at_once = range(len(batch.words)), max(self._settings.frames_at_once // batch.views.shape[1], 1)
        parts = [batch.only(list(rows[first : first + at_once])) for first in rows[::at_once]]
        if self._adaptation.changes_front_end:
            return parts
        parts = [part.to(self._hardware.device) for part in parts]
        with torch.no_grad(), self._hardware.autocast():
            return [
                replace(part, views=self._network.frame_features(part.views, real_frames(part).float()))
                for part in parts
            ]

    def _step(self, stage: _Stage, parts: list[Batch], loss_of: TuningLoss) -> None:
        values = {name: value.detach() for name, value in self._values.items()} | stage.values
        clips = sum(len(part.words) for part in parts)
        stage.optimiser.zero_grad()
        for part in (one.to(self._hardware.device) for one in parts):
            with self._hardware.autocast():
                result = self._adaptation.run(self._network, values, part.views, part.lengths)
                loss = loss_of(result, part, partial(self._before, part)) / clips
            if not loss.isfinite():
                raise EnrolmentError("enrolment diverged, and nothing was written. Try another --seed.")
            self._scaler.scale(loss).backward()
        self._scaler.step(stage.optimiser)
        self._scaler.update()
        stage.schedule.step()
        stage.step += 1

    def _before(self, batch: Batch) -> Result:
        if self._resumed:
            return self._adaptation.run(self._network, self._start, batch.views, batch.lengths)
        result: Result = self._network(batch.views, batch.lengths)
        return result

    def _with_spans(self, take: TrainingClip, read: Reading) -> TrainingClip:
        """Forced alignment gives the word times that splicing needs.

        Without a grammar it is not reliable, and the take is only cut to its speech, as in reading.
        """
        backbone, tokenizer = self.backbone, self.backbone.tokenizer
        if self._network.config.output == "class" or backbone.grammar is None:
            return replace(take, footage=_around_the_speech(take, backbone.config.network.crop), spans=None)
        tokens = tokenizer.encode(take.words)
        frames = align_tokens(read(take.crops).log_probs, tokens)
        return replace(take, spans=word_spans(frames, word_slices(tokens, tokenizer), take.frames))


def _around_the_speech(take: TrainingClip, spec: CropSpec) -> Footage:
    if (speech := speech_of(LipClip(take.crops, spec))) is None:
        return take.footage
    first = round(speech.start * FPS)
    own = slice(first, first + speech.ticks[-1] + 1)
    return HeldFootage(take.crops[own], take.lips[own])

"""An endless, seeded stream of augmented training batches."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.alignment import frames_needed
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.data.augment.appearance import refilm, repaint
from vsr_train.data.augment.face_map import portrait
from vsr_train.data.augment.plain import plain_views
from vsr_train.data.augment.random_source import RandomSource
from vsr_train.data.augment.shape import reshape
from vsr_train.data.augment.timing import pace, retime, silent
from vsr_train.data.disfluency import disfluent
from vsr_train.data.splicing import Segment, Splicer, WordClasses, join, with_silence, word_segments
from vsr_train.data.training_clip import BABBLE, TrainingClip
from vsr_train.networks.config import NetworkConfig

# Few distinct lengths let the convolution kernels be reused.
_LENGTH_STEP = 8


@dataclass(frozen=True)
class AugmentationConfig:
    """What goes into a batch."""

    size: int = 12
    spliced: float = 0.75
    silent: float = 0.03
    timing: float = 1.15
    shape: float = 1.15
    appearance: float = 1.0
    gentle: float = 0.2
    """The share of clips that get a third of those strengths, so that plain video stays familiar."""
    speaker_balance: float = 0.65
    """A speaker is drawn in proportion to their number of clips to this power."""
    plain: bool = False
    """The papers' augmentation, in place of new shapes and appearances."""
    views: int = 1
    """With two, each clip is drawn twice at the same pace, and the network learns to agree with itself."""
    disfluent: float = 0.0
    """The share of timed clips that become babble, a false start or an unfinished sentence."""
    tight: float = 0.0
    """The share of clips that keep next to no silence around their words."""

    def suited_to(self, network: NetworkConfig) -> "AugmentationConfig":
        """New faces are drawn on the default crop only, and a classifier knows no sentence and no silence."""
        augmentation = replace(self, plain=self.plain or network.crop != CropSpec())
        return (
            replace(augmentation, spliced=0, silent=0, timing=0, views=1, disfluent=0)
            if network.output == "class"
            else augmentation
        )


@dataclass(frozen=True)
class Batch:
    views: Tensor  # (B, T, colours, h, w), or a frozen front end's features, (B, T, D)
    lengths: Tensor
    words: list[tuple[str, ...]]
    spans: list[np.ndarray | None]
    speakers: list[str]
    babble: Tensor  # (B, T), true where the speech is no word

    def word_at(self) -> np.ndarray:
        """(B, T): the index of the word that each frame shows, or -1."""
        times, indices = np.arange(self.views.shape[1]) + 0.5, np.full(self.views.shape[:2], -1)
        for row, spans in zip(indices, self.spans, strict=True):
            for index, (start, end) in enumerate(() if spans is None else spans):
                row[(times >= start) & (times < end)] = index
        return indices

    def only(self, rows: list[int]) -> "Batch":
        def pick(values: list[Any]) -> list[Any]:
            return [values[row] for row in rows]

        views, lengths = self.views[rows], self.lengths[rows]
        return Batch(
            views=views,
            lengths=lengths,
            words=pick(self.words),
            spans=pick(self.spans),
            speakers=pick(self.speakers),
            babble=self.babble[rows],
        )

    def to(self, device: torch.device) -> "Batch":
        return replace(
            self, views=self.views.to(device), lengths=self.lengths.to(device), babble=self.babble.to(device)
        )


class Batches(Dataset[Batch]):
    """Batch n depends on the seed and n alone, so a resumed or a split run sees what a plain one would."""

    def __init__(
        self,
        takes: Sequence[TrainingClip],
        network: NetworkConfig,
        tokenizer: Tokenizer,
        augmentation: AugmentationConfig,
        seed: int,
        word_classes: WordClasses | None = None,
        part: slice = slice(None),
    ) -> None:
        """`part` picks this process's clips from each batch."""
        self._takes, self._view, self._tokenizer = takes, network.view, tokenizer
        self._augmentation, self._seed, self._part = augmentation.suited_to(network), seed, part
        self._by_speaker: dict[str, list[TrainingClip]] = defaultdict(list)
        for take in takes:
            self._by_speaker[take.speaker].append(take)
        self._speakers = list(self._by_speaker)
        self._splicers = {
            speaker: Splicer(own, word_classes) for speaker, own in self._by_speaker.items() if word_classes
        }
        self._timed = {
            speaker: [take for take in own if take.spans is not None]
            for speaker, own in self._by_speaker.items()
        }
        self._portraits: dict[str, Floats] = {}
        counts = np.array([len(self._by_speaker[take.speaker]) for take in takes], float)
        self._cumulative_odds = np.cumsum(counts ** (augmentation.speaker_balance - 1))

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._seed, step])
        takes = [self._pick(rng) for _ in range(self._augmentation.size)]
        if self._augmentation.timing:
            takes = self._retimed(takes, RandomSource(rng, self._augmentation.timing))
        longest = max(take.frames for take in takes)
        takes, own_rngs = takes[self._part], rng.spawn(len(takes))[self._part]
        drawn = [
            self._draw(take, own)
            for take, own in zip(takes, own_rngs, strict=True)
            for _ in range(self._augmentation.views)
        ]
        takes = [take for take in takes for _ in range(self._augmentation.views)]
        views = np.stack([np.pad(one, [(0, longest - len(one)), *[(0, 0)] * 3], "edge") for one in drawn])
        return Batch(
            views=torch.from_numpy(views),
            lengths=torch.tensor([take.frames for take in takes]),
            words=[take.real_words for take in takes],
            spans=[None if t.spans is None else t.spans[[word != BABBLE for word in t.words]] for t in takes],
            speakers=[take.speaker for take in takes],
            babble=torch.from_numpy(np.stack([_babble_in(take, longest) for take in takes])),
        )

    def _pick(self, rng: np.random.Generator) -> TrainingClip:
        take = self._takes[int(self._cumulative_odds.searchsorted(rng.random() * self._cumulative_odds[-1]))]
        if take.spans is None:
            return take
        splicer = self._splicers.get(take.speaker)

        def sentence() -> list[Segment]:
            return splicer.sentence(take, rng) if splicer else word_segments(take)

        if rng.random() < self._augmentation.disfluent:
            return disfluent(sentence, self._timed[take.speaker], rng)
        if splicer and rng.random() < self._augmentation.spliced:
            words = sentence()
            return join(with_silence(words, words[0], words[-1]))
        return take

    def _retimed(self, takes: list[TrainingClip], random: RandomSource) -> list[TrainingClip]:
        rng = random.rng
        paces = [
            pace(take, random, frames_needed(self._tokenizer.encode(take.real_words)) + 2) for take in takes
        ]
        pause = int(rng.integers(20, 50)) if rng.random() < 0.06 else 2
        length = -(-(max(map(len, paces)) + pause) // _LENGTH_STEP) * _LENGTH_STEP
        tight = rng.random(len(takes)) < self._augmentation.tight
        tight[np.argmax(list(map(len, paces)))] = False
        lengths = np.where(
            tight, [min(len(at) + int(rng.integers(9)), length) for at in paces], length
        ).tolist()
        return [
            silent(take, own, random)
            if rng.random() < self._augmentation.silent
            else retime(take, at, own, random)
            for take, at, own in zip(takes, paces, lengths, strict=True)
        ]

    def _draw(self, take: TrainingClip, rng: np.random.Generator) -> Floats:
        strength = 1 / 3 if rng.random() < self._augmentation.gentle else 1.0
        appearance = RandomSource(rng, strength * self._augmentation.appearance)
        if self._augmentation.plain:
            return plain_views(take.crops, self._view, appearance)
        face = reshape(take, self._view, RandomSource(rng, strength * self._augmentation.shape))
        another = self._portrait(self._speakers[rng.integers(len(self._speakers))])
        painted = repaint(face, another - self._portrait(take.speaker), appearance)
        return refilm(painted, appearance).astype(np.float32, copy=False)[:, None]

    def _portrait(self, speaker: str) -> Floats:
        if speaker not in self._portraits:
            self._portraits[speaker] = portrait(self._by_speaker[speaker], self._view)
        return self._portraits[speaker]


def _babble_in(take: TrainingClip, frames: int) -> np.ndarray:
    times, found = np.arange(frames) + 0.5, np.zeros(frames, bool)
    for word, (start, end) in zip(take.words, () if take.spans is None else take.spans, strict=False):
        found |= (word == BABBLE) & (times >= start) & (times < end)
    return found

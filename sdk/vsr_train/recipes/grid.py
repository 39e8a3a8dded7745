"""What is true only of GRID: one sentence pattern, few words, and speakers who each say only some of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.data.batches import Batch
from vsr_train.data.training_clip import TrainingClip
from vsr_train.networks.lip_reader import LipReader, Result
from vsr_train.training.losses import UNLABELLED, real_frames
from vsr_train.training.objective import ReadingObjective
from vsr_train.training.settings import TrainingRecipe, TrainingSettings

_PARTS_OF_WORD = 3
_FRAME_WEIGHT = 0.3
_LEAST_IN_PATTERN = 0.95
Shares = dict[str, tuple[float, float]]
"""Per word: how often it is in one speaker's spliced sentences, and how often in anyone's."""


def places(words: Sequence[str]) -> list[Hashable]:
    """A word's class is its place in the sentence."""
    return [(len(words), position) for position in range(len(words))]


def follows_one_pattern(sentences: Sequence[tuple[str, ...]]) -> bool:
    """Whether, but for typos, all have one length of several words, and each word has one place."""
    length = max(Counter(map(len, sentences)).items(), key=lambda pair: pair[1], default=(0, 0))[0]
    counts = Counter(pair for words in sentences if len(words) == length for pair in enumerate(words))
    at_usual_place = {word: count for (_, word), count in reversed(counts.most_common())}
    return length > 1 and sum(at_usual_place.values()) >= _LEAST_IN_PATTERN * sum(map(len, sentences))


class PatternObjective(ReadingObjective):
    """A second head, for training only, names the part of a word that each frame shows.

    And the loss is handed each speaker's word priors, which leaves the network no reason to guess words
    from the face. Both need word times.
    """

    def __init__(
        self,
        network: LipReader,
        tokenizer: Tokenizer,
        takes: Sequence[TrainingClip],
        settings: TrainingSettings,
    ) -> None:
        super().__init__(network, tokenizer, takes, settings)
        timed = [take for take in takes if take.spans is not None]
        self._word_ids = {word: i for i, word in enumerate(sorted({w for t in timed for w in t.words}))}
        self.frame_head = nn.Linear(network.width, 1 + _PARTS_OF_WORD * len(self._word_ids))
        self._priors = {speaker: self._prior(shares) for speaker, shares in word_shares(timed).items()}
        self._no_prior = self._prior({})

    def word_loss(self, result: Result, batch: Batch) -> Tensor:
        if self.network.config.output == "class":
            return super().word_loss(result, batch)
        priors = (self._priors.get(speaker, self._no_prior) for speaker in batch.speakers)
        device = result.logits.device
        token_bias, word_bias = (torch.stack(own).to(device)[:, None] for own in zip(*priors, strict=True))
        log_probs = (result.logits.float() + token_bias).log_softmax(dim=-1)
        frame_logits = (self.frame_head(result.encoded).float() + word_bias).flatten(0, 1)
        parts = self._word_parts(batch).to(device).masked_fill(batch.babble | ~real_frames(batch), UNLABELLED)
        frame_loss = F.cross_entropy(frame_logits, parts.flatten(), reduction="sum", label_smoothing=0.05)
        return self._token_loss(log_probs, result.decoder_context, batch) + _FRAME_WEIGHT * frame_loss

    def _prior(self, shares: Shares) -> tuple[Tensor, Tensor]:
        own, everyone = np.zeros((2, len(self._tokenizer))) + 0.02
        words = np.zeros(len(self._word_ids))
        for word, (share, overall) in shares.items():
            words[self._word_ids[word]] = np.log(share / overall + 0.02)
            own[self._tokenizer.encode_word(word)] += share
            everyone[self._tokenizer.encode_word(word)] += overall
        parts = np.concatenate([[0], np.repeat(words, _PARTS_OF_WORD)])
        return torch.tensor(np.log(own / everyone)).float(), torch.tensor(parts).float()

    def _word_parts(self, batch: Batch) -> Tensor:
        times = np.arange(batch.views.shape[1]) + 0.5
        parts = np.zeros(batch.views.shape[:2], np.int64)
        for row, word_at, words, spans in zip(parts, batch.word_at(), batch.words, batch.spans, strict=True):
            if spans is None:
                row[:] = UNLABELLED
                continue
            for index, (word, (start, end)) in enumerate(zip(words, spans, strict=True)):
                part = (times[word_at == index] - start) / (end - start) * _PARTS_OF_WORD
                row[word_at == index] = 1 + _PARTS_OF_WORD * self._word_ids[word] + part.astype(int)
        return torch.from_numpy(parts)


def word_shares(takes: Sequence[TrainingClip]) -> dict[str, Shares]:
    """By speaker."""
    said: dict[str, dict[Hashable, set[str]]] = defaultdict(lambda: defaultdict(set))
    everyone: dict[Hashable, set[str]] = defaultdict(set)
    for take in takes:
        for place, word in zip(places(take.words), take.words, strict=True):
            said[take.speaker][place].add(word)
            everyone[place].add(word)

    def shares(vocabularies: dict[Hashable, set[str]]) -> dict[str, float]:
        total: dict[str, float] = defaultdict(float)
        for words in vocabularies.values():
            for word in words:
                total[word] += 1 / len(words)
        return total

    overall = shares(everyone)
    own = {speaker: shares(vocabularies) for speaker, vocabularies in said.items()}
    return {speaker: {word: (own[speaker][word], overall[word]) for word in overall} for speaker in own}


GRID = TrainingRecipe("grid", places, PatternObjective, follows_one_pattern)

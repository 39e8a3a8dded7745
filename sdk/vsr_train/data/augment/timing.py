"""Other speaking rates, frame rates and amounts of silence."""

from dataclasses import replace

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.data.augment.random_source import RandomSource
from vsr_train.data.footage import HeldFootage
from vsr_train.data.training_clip import TrainingClip


def pace(take: TrainingClip, random: RandomSource, shortest: int) -> Floats:
    """The source time, in frames, of each frame of the speech at a new and uneven pace."""
    start, end = (0, take.frames) if take.spans is None else (take.spans[0, 0], take.spans[-1, 1])
    stretch = random.factor(0.8, 1.45)
    count = max(round((end - start) * stretch), shortest, 2)
    rates = np.exp(
        np.interp(np.arange(count), np.linspace(0, count, 9), 0.22 * random.strength * random.noise(9))
    )
    progress = np.cumsum(rates) - rates / 2
    times: Floats = start + progress / rates.sum() * (end - start)
    if take.spans is not None and len(take.spans) > 1 and random.chance(0.08):  # a hesitation
        boundary = take.spans[random.rng.integers(1, len(take.spans)), 0]
        held = boundary + np.linspace(-1e-3, 1e-3, random.rng.integers(2, 8))
        times = np.sort(np.concatenate([times, held]))
    return times


def retime(take: TrainingClip, speech: Floats, length: int, random: RandomSource) -> TrainingClip:
    """`length` frames: the speech at the given source times, with the take's own silence around it."""
    spare = length - len(speech)
    lead = round(spare * random.rng.beta(2, 2))
    start, end = (0.0, take.frames) if take.spans is None else (take.spans[0, 0], take.spans[-1, 1])
    before = start - _reflected(np.arange(lead, 0, -1) - 0.5, start)
    after = end + _reflected(np.arange(spare - lead) + 0.5, take.frames - end)
    times = np.concatenate([before, speech, after]) - 0.5
    if random.chance(0.2):  # a slow camera, resampled to 25 fps
        hold = random.rng.uniform(1.05, 1.9)
        times = times[((np.arange(length) / hold).round() * hold).round().astype(int).clip(0, length - 1)]
    times = times.clip(0, take.frames - 1)
    nearest = times.round().astype(int)
    crops, lips = take.crops[nearest], take.lips[nearest]
    if random.rng.random() < 0.7:
        # Repeated frames would give the stretch away, so blend towards the neighbour.
        other = np.where(times > nearest, nearest + 1, nearest - 1).clip(0, take.frames - 1)
        share = np.abs(times - nearest)[:, None, None]
        weight = (share * 256).astype(np.uint16).reshape(-1, *[1] * (crops.ndim - 1))
        crops = ((crops * (256 - weight) + take.crops[other] * weight + 128) >> 8).astype(np.uint8)
        lips = (lips * (1 - share) + take.lips[other] * share).astype(np.float32)
    spans = None
    if take.spans is not None:
        spans = lead + np.interp(
            take.spans, [start, *speech, end], [0, *np.arange(len(speech)) + 0.5, len(speech)]
        )
    return replace(take, footage=HeldFootage(crops, lips), spans=spans)


def silent(take: TrainingClip, length: int, random: RandomSource) -> TrainingClip:
    """The same face saying nothing: one frame held, or the quiet end of the take."""
    quiet = 0.0 if take.spans is None else take.frames - take.spans[-1, 1] - 4
    if quiet > 3 and random.rng.random() < 0.6:
        frames = (
            take.frames - 1 - _reflected(np.arange(length) + random.rng.uniform(0, quiet), quiet).astype(int)
        )
    else:
        frames = np.full(length, random.rng.integers(take.frames))
    return TrainingClip(
        name=take.name,
        footage=HeldFootage(take.crops[frames], take.lips[frames]),
        words=(),
        speaker=take.speaker,
        spans=np.zeros((0, 2)),
    )


def _reflected(distances: Floats, room: float) -> Floats:
    """Distances from the speech, reflected to and fro in the far part of the silence."""
    swing = max(room - 4, 0.0)
    if swing < 1:
        return np.minimum(distances, max(room, 0))
    beyond = np.abs((distances - room + swing) % (2 * swing) - swing)
    return np.where(distances <= room, distances, room - beyond)

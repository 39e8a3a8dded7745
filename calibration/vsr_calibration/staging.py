"""What goes wrong in front of a camera, staged from clips of right speech. The verifier learns from these."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import MAX_FRAMES
from vsr_runtime.vision.lip_clip import LipClip

_REST_FRAMES = 10
_RUN_FRAMES, _CANDIDATES = (3, 8), 8


def in_order(clip: LipClip, order: np.ndarray) -> LipClip:
    return LipClip(clip.crops[order[:MAX_FRAMES].clip(0, len(clip) - 1)], clip.spec)


def views_of(clip: LipClip, count: int, rng: np.random.Generator, mirrors: bool = True) -> Iterator[LipClip]:
    """The clip, then as another day might show it: the head held ever further off, in another light."""
    yield clip
    height, width = clip.crops.shape[1:3]
    for view in range(1, count):
        turn = cv2.getRotationMatrix2D(
            (width / 2, height / 2), rng.normal(0, 2 * view), 1 + rng.uniform(-0.06, 0.06) * view
        )
        turn[:, 2] = turn[:, 2] + rng.normal(0, view * width / 64, 2)
        tones = (255 * np.linspace(0, 1, 256) ** rng.uniform(0.75, 1.3)).astype(np.uint8)
        moved = [
            cv2.warpAffine(crop, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
            for crop in clip.crops
        ]
        yield replace(
            clip,
            crops=np.ascontiguousarray(tones[np.stack(moved)][:, :, :: -1 if mirrors and view % 2 else 1]),
        )


def another_day(clip: LipClip, rng: np.random.Generator) -> LipClip:
    """From another pose, lit from the side, with a sensor's noise, and at another pace."""
    crops = list(views_of(clip, 3, rng, mirrors=False))[-1].crops.astype(np.float32)
    across = np.linspace(-1, 1, crops.shape[2]).reshape(-1, *[1] * (crops.ndim - 3))
    lit = crops * (0.85 + rng.uniform(-0.4, 0.4) * across) + rng.normal(0, rng.uniform(0, 3), crops.shape)
    places = np.arange(0, len(clip) - 1, rng.choice([0.6, 0.8, 1.0, 1.3]))[:MAX_FRAMES]
    earlier, share = places.astype(int), (places % 1).reshape(-1, *[1] * (crops.ndim - 1))
    paced = (1 - share) * lit[earlier] + share * lit[earlier + 1]
    return LipClip(paced.clip(0, 255).astype(np.uint8), clip.spec)


def slowed(clip: LipClip, factor: float) -> LipClip:
    return in_order(clip, np.arange(0, len(clip), 1 / factor).astype(int))


def part_of(clip: LipClip, first: int, end: int) -> LipClip:
    """With the lips at rest before and after it."""
    return in_order(clip, np.pad(np.arange(first, max(end, first + 1)), _REST_FRAMES, "edge"))


def joined(*clips: LipClip) -> LipClip:
    return LipClip(np.concatenate([clip.crops for clip in clips])[:MAX_FRAMES], clips[0].spec)


def with_gap(clip: LipClip, first: int, frames: int) -> LipClip:
    """As the bridge would fill it."""
    order, made_up = np.arange(len(clip)), np.zeros(len(clip), bool)
    order[first : first + frames] = np.where(np.arange(frames) < frames // 2, first - 1, first + frames)[
        : len(clip) - first
    ]
    made_up[first : first + frames] = True
    return replace(in_order(clip, order), made_up=made_up)


def chewing(clip: LipClip, first: int, end: int, rng: np.random.Generator) -> LipClip:
    """One movement, to and fro."""
    reach = int(rng.integers(4, 9))
    swing = np.abs(np.arange(end - first + reach) % (2 * reach) - reach)
    return in_order(clip, swing + rng.integers(first, max(end - reach, first + 1)))


def babble(clip: LipClip, first: int, end: int, rng: np.random.Generator) -> LipClip:
    order = np.concatenate([[first], *babble_runs(clip.crops, first, end, end - first - 1, rng)])
    return in_order(clip, np.pad(order, _REST_FRAMES, "edge"))


def babble_runs(crops: Pixels, first: int, end: int, frames: int, rng: np.random.Generator) -> list[range]:
    """Short runs of the speech, forwards or backwards, joined where the mouths look alike."""
    small, last = crops[:, ::4, ::4].astype(np.float32), first
    runs: list[range] = []
    while sum(map(len, runs)) < frames:
        starts = rng.integers(first, max(end, first + 1), _CANDIDATES).clip(max=len(crops) - 1)
        starts = starts[np.abs(starts - last) > 2] if (np.abs(starts - last) > 2).any() else starts
        start = min(starts.tolist(), key=lambda at: np.abs(small[at] - small[last]).mean())
        step = int(rng.choice([-1, 1]))
        runs.append(range(start, start + step * int(rng.integers(*_RUN_FRAMES)), step))
        last = min(max(runs[-1][-1], 0), len(crops) - 1)
    return runs

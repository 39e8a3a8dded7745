"""One long recording made of short clips, with pauses made of their own silent frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import LabelledClip, read_labels
from vsr_runtime.vision.video import read_video
from vsr_train.data.word_times import add_word_times

_RESTING_FRAMES = 8


@dataclass(frozen=True)
class Said:
    words: tuple[str, ...]
    start: float
    end: float


def timed_clips(folder: Path, word_times: Path) -> list[LabelledClip]:
    return [clip for clip in add_word_times(read_labels(folder)[0], word_times) if clip.word_times]


def speech_frames(clip: LabelledClip) -> tuple[int, int]:
    assert clip.word_times
    return round(clip.word_times[0][0] * FPS), round(clip.word_times[-1][1] * FPS)


def silence(frames: Sequence[Pixels], count: int) -> list[Pixels]:
    """These frames, which lead away from speech, and then their last few to and fro."""
    resting = list(frames[-_RESTING_FRAMES:])
    return [*frames, *islice(cycle(resting[-2::-1] + resting[1:] or resting), count)][:count]


def joined_frames(
    clips: Sequence[LabelledClip], said: list[Said], pauses: tuple[float, float]
) -> Iterator[Pixels]:
    """A pause runs from one sentence's last word to the next one's first. Notes each sentence in `said`."""
    rng, tick, before = np.random.default_rng(0), 0, FPS
    for clip in clips:
        frames, (first, last) = list(read_video(clip.path)), speech_frames(clip)
        pause = round(rng.uniform(*pauses) * FPS)
        said.append(Said(clip.words, (tick + before) / FPS, (tick + before + last - first) / FPS))
        lead, trail = frames[: max(first, 1)][::-1], frames[min(last, len(frames) - 1) :]
        yield from (*silence(lead, before)[::-1], *frames[first:last], *silence(trail, pause // 2))
        tick, before = tick + before + last - first + pause // 2, pause - pause // 2
    yield from silence(trail[::-1][:_RESTING_FRAMES], FPS)


def edited_frames(clips: Sequence[LabelledClip]) -> Iterator[Pixels]:
    """Each clip whole, and then its last frame held for 0.5 to 2 s, as in edited video and calls."""
    rng = np.random.default_rng(0)
    for clip in clips:
        frames = list(read_video(clip.path))
        yield from frames + frames[-1:] * int(rng.integers(FPS // 2, 2 * FPS))


def write_video(frames: Iterator[Pixels], path: Path) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "18", "preset": "ultrafast"})
        for index, frame in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path

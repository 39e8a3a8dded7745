"""What is rejected: real sentences, and faces that say none."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from joined_video import silence, speech_frames, timed_clips
from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.vision.video import read_video
from vsr_sdk import LipClip, Recognizer, extract_lips

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("word_times", type=Path)
parser.add_argument("--minutes", type=float, default=5, help="of silence")
arguments = parser.parse_args()
reader, rng = Recognizer(), np.random.default_rng(0)
clips = timed_clips(arguments.folder, arguments.word_times)
lips = [extract_lips(clip.path) for clip in clips]


def rejected(name: str, results: list[str]) -> None:
    print(f"{name}: {results.count('')} of {len(results)} rejected")


def to_and_fro(clip: LipClip) -> LipClip:
    """Real movements of the lips in no order of speech, as chewing is."""
    order = len(clip) // 2 + rng.choice([-1, 1], 20).repeat(3).cumsum()
    return LipClip(clip.crops[order.clip(0, len(clip) - 1)])


def silent_faces() -> Iterator[Pixels]:
    """All that follows each clip's last word, with its blinks and closing lips, under a camera's noise."""
    for clip in clips:
        frames = list(read_video(clip.path))
        after = frames[min(speech_frames(clip)[1], len(frames) - 2) :]
        noise = rng.normal(0, 2, (7, *frames[0].shape)).astype(np.int16)
        for tick, frame in enumerate(silence(after, round(arguments.minutes * 60 * FPS / len(clips)))):
            yield (frame + noise[tick % 7]).clip(0, 255).astype(np.uint8)


rejected("as said", [reader.read(clip).text for clip in lips])
rejected("backwards", [reader.read(list(read_video(clip.path))[::-1]).text for clip in clips])
rejected("to and fro", [reader.read(to_and_fro(clip)).text for clip in lips])
texts = [clip.text for clip in clips]
listed = Recognizer(phrases=texts[::2])
rejected("on a list of half the sentences", [listed.read(clip).text for clip in lips[::2]])
rejected("not on it", [listed.read(clip).text for clip in lips[1::2]])
if arguments.minutes:
    finals = [update for update in reader.stream(silent_faces()) if update.final]
    commands = sum(bool(final.text) for final in finals)
    print(
        f"{arguments.minutes:g} minutes of silence: {commands} commands, {len(finals) - commands} rejections"
    )

"""Joins timed clips into one video, and reads it as a file and as a camera."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rapidfuzz.distance import Levenshtein

from joined_video import Said, edited_frames, joined_frames, timed_clips, write_video
from vsr_runtime.limits import FPS, MAX_VIDEO_SECONDS
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer, Update

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("word_times", type=Path)
parser.add_argument("--pauses", type=float, nargs=2, default=(0.5, 3.0), metavar=("LEAST", "MOST"))
arguments = parser.parse_args()
reader, clips = Recognizer(), timed_clips(arguments.folder, arguments.word_times)
said: list[Said] = []
truth = [word for clip in clips for word in clip.words]


def wer(texts: list[str]) -> str:
    errors = Levenshtein.distance(truth, " ".join(texts).split())
    return f"WER {errors / len(truth):.1%} ({errors}/{len(truth)})"


def sentence_of(final: Update) -> Said | None:
    return next((one for one in said if one.start <= (final.start + final.end) / 2 <= one.end), None)


def report(name: str, finals: list[Update]) -> None:
    read = [final for final in finals if final.text]
    found = len({sentence_of(final) for final in read} - {None})
    others = f"{len(read) - found} more and {len(finals) - len(read)} rejected"
    same = sum(
        alone[said.index(sentence)] == final.text for final in read if (sentence := sentence_of(final))
    )
    others += f"; {same} with the text of their clip alone"
    print(f"{name}: {found} of {len(said)} utterances, {others}; {wer([final.text for final in read])}")


alone = [reader.read(clip.path).text for clip in clips]
streamed = [
    " ".join(one.text for one in reader.stream(iter(read_video(clip.path)), partials=False) if one.text)
    for clip in clips
]
print(
    f"clip by clip: {wer(alone)}; as streams, "
    f"{sum(a == b for a, b in zip(alone, streamed, strict=True))} have the same text"
)
with TemporaryDirectory() as scratch:
    edited = write_video(edited_frames(clips), Path(scratch, "edited.mp4"))
    print(f"joined by exactly repeated rests and cuts: {wer([reader.read(edited).text])}")
    video = write_video(joined_frames(clips, said, arguments.pauses), Path(scratch, "joined.mp4"))
    report("as a file", list(reader.read(video).utterances))
    stream, finals, delays = reader.start_stream(), [], []
    behind = 0.0
    for tick, frame in enumerate(read_video(video, max_seconds=MAX_VIDEO_SECONDS)):
        start = time.perf_counter()
        updates = stream.push(frame, tick / FPS)
        behind = max(behind - 1 / FPS, 0) + time.perf_counter() - start
        for final in (update for update in updates if update.final):
            finals.append(final)
            if final.text and (sentence := sentence_of(final)):
                delays.append(tick / FPS - sentence.end + np.array([0, behind]))
    report("as a camera", finals + stream.close())
for name, seconds in zip(("in camera time", "with the work"), np.transpose(delays), strict=True):
    median, p95, most = 1000 * np.percentile(seconds, [50, 95, 100])
    print(f"last word to final {name}, ms: median {median:.0f}, p95 {p95:.0f}, most {most:.0f}")

"""Joins labelled clips and their sound into one video, and scores the corpus that `prepare` makes of it."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from vsr_runtime.limits import FPS, MAX_SECONDS
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_train.data.transcribe.sound import RATE, read_sound
from vsr_train.data.word_times import add_word_times
from vsr_train.preparation.clip_files import encode_video
from vsr_train.preparation.records import Records

parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `vsr-sdk prepare`.")
parser.add_argument("clips", type=Path)
parser.add_argument("true_times", type=Path)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--first", type=int, help="Only this many clips.")
parser.add_argument("--subtitles", action="store_true", help="Give it a cue for each half sentence.")
arguments, options = parser.parse_known_args()

clips = add_word_times(read_labels(arguments.clips)[0], arguments.true_times)[: arguments.first]
starts = np.cumsum([0, *(sum(1 for _ in read_video(clip.path)) / FPS for clip in clips)])
raw, corpus = arguments.out / "raw", arguments.out / "corpus"
if not raw.exists():
    sound = np.zeros(round(starts[-1] * RATE), np.float32)
    for clip, start in zip(clips, starts, strict=False):
        own = read_sound(clip.path, MAX_SECONDS)[: len(sound) - round(start * RATE)]
        sound[round(start * RATE) :][: len(own)] = own
    joined = encode_video((picture for clip in clips for picture in read_video(clip.path)), sound)
    raw.mkdir(parents=True)
    (raw / "joined.mp4").write_bytes(joined)
if arguments.subtitles:
    cues = ["WEBVTT"]
    for clip, start in zip(clips, starts, strict=False):
        for half in np.array_split(np.arange(len(clip.words)), 2):
            edges = (np.array(clip.word_times)[half] + start).ravel()[[0, -1]]
            stamps = " --> ".join(f"{edge // 60:02.0f}:{edge % 60:06.3f}" for edge in edges)
            cues.append(f"{stamps}\n{' '.join(clip.words[index] for index in half)}")
    (raw / "joined.vtt").write_text("\n\n".join(cues))
subprocess.run(
    [sys.executable, "-m", "vsr_sdk", "prepare", str(raw), "--out", str(corpus), *options], check=True
)

made, errors, words, offsets, whole = Records(corpus).all()[0].clips, 0, 0, [], 0
for one in made:
    index = int(starts.searchsorted((one.start + one.end) / 2)) - 1
    clip, times = clips[index], np.array(clips[index].word_times) + starts[index]
    whole += one.start <= times[0, 0] and times[-1, 1] <= one.end
    if one.text:
        errors, words = errors + Levenshtein.distance(one.text.split(), clip.words), words + len(clip.words)
    if one.text and one.word_times and len(one.word_times) == len(times):
        offsets += (np.array(one.word_times) + one.start - times).ravel().tolist()
print(
    f"{starts[-1]:.0f} s, {len(clips)} sentences: {len(made)} clips, of which {whole} hold a whole sentence"
)
print(f"{sum(bool(one.text) for one in made)} have a text, with {errors} of {words} words wrong")
if offsets:
    median, most = np.percentile(np.abs(offsets), [50, 90]) * 1000
    bias = np.mean(offsets) * 1000
    print(f"word boundaries: median error {median:.0f} ms, 90% within {most:.0f} ms, bias {bias:+.0f} ms")

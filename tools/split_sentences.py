"""Cut timed sentences in two: OUT/heads, with word times, and OUT/tails, which hold the last few words.

python tools/split_sentences.py CLIPS WORD_TIMES OUT --last 2
"""

import argparse
import csv
import math
from pathlib import Path
from typing import Any

from cut_words import write_video
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_train.data.word_times import add_word_times


def write_table(path: Path, header: str, rows: list[tuple[Any, ...]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("clips", "word_times", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--last", type=int, default=2, help="how many words go in each tail")
    arguments = parser.parse_args()
    last, out = arguments.last, arguments.out
    heads: list[tuple[Any, ...]] = []
    tails: list[tuple[Any, ...]] = []
    times: list[tuple[Any, ...]] = []
    for clip in add_word_times(read_labels(arguments.clips)[0], arguments.word_times):
        if clip.word_times is None or len(clip.words) <= last:
            continue
        frames, name = list(read_video(clip.path)), f"{len(heads) + 1:04}.mp4"
        cut = math.floor(clip.word_times[-last][0] * FPS)
        write_video(frames[:cut], out / "heads" / name)
        write_video(frames[cut:], out / "tails" / name)
        heads.append((name, " ".join(clip.words[:-last]), clip.speaker))
        tails.append((name, " ".join(clip.words[-last:]), clip.speaker))
        for word, (start, end) in zip(clip.words[:-last], clip.word_times, strict=False):
            times.append((name, word, start, min(end, cut / FPS)))
    write_table(out / "heads/metadata.csv", "file_name text speaker", heads)
    write_table(out / "tails/metadata.csv", "file_name text speaker", tails)
    write_table(out / "heads/word_times.csv", "file_name word start end", times)
    print(f"Cut {len(heads)} sentences.")


if __name__ == "__main__":
    main()

"""Cut single words out of timed sentences, into a labelled folder or LRW's layout.

python tools/cut_words.py CLIPS WORD_TIMES OUT --words blue green red white [--lrw-part train]
"""

import argparse
import math
from collections import Counter
from pathlib import Path

import av

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_train.data.word_times import add_word_times

_MARGIN_FRAMES = 1


def cut(video: Path, start: float, end: float, out: Path) -> None:
    first, last = max(math.floor(start * FPS) - _MARGIN_FRAMES, 0), math.ceil(end * FPS) + _MARGIN_FRAMES
    write_video(list(read_video(video))[first:last], out)


def write_video(frames: list[Pixels], out: Path) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(out), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "16", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("clips", "word_times", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--lrw-part", choices=["train", "val", "test"], help="write WORD/PART/WORD_00001.mp4")
    parser.add_argument("--words", nargs="+", required=True)
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for clip in add_word_times(read_labels(arguments.clips)[0], arguments.word_times):
        for word, (start, end) in zip(clip.words, clip.word_times or (), strict=False):
            if word in arguments.words:
                counts[word] += 1
                folder = Path(word.upper(), arguments.lrw_part) if arguments.lrw_part else Path()
                video = arguments.out / folder / f"{word.upper()}_{counts[word]:05}.mp4"
                cut(clip.path, start, end, video)
                if not arguments.lrw_part:
                    video.with_suffix(".txt").write_text(word)
    print(f"Cut {counts.total()} words.")


if __name__ == "__main__":
    main()

"""The share of words whose midpoint lies within 80 ms of the corpus's span for that word."""

import argparse
from pathlib import Path

from vsr_runtime.text.labels import read_labels
from vsr_sdk import Recognizer
from vsr_train.data.word_times import add_word_times

SLACK_SECONDS = 0.08

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="labelled clips")
parser.add_argument("word_times", type=Path)
arguments = parser.parse_args()

reader = Recognizer()
hits = total = 0
for clip in add_word_times(read_labels(arguments.folder)[0], arguments.word_times):
    spans = clip.word_times or ()
    total += len(spans)
    for word, (start, end) in zip(reader.read(clip.path).words, spans, strict=False):
        hits += start - SLACK_SECONDS <= (word.start + word.end) / 2 <= end + SLACK_SECONDS
print(f"{hits / total:.1%} ({hits}/{total})")

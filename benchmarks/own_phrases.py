"""Enrols a few takes of each of a speaker's phrases, and reads other takes of them."""

import argparse
import csv
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from vsr_runtime.evaluation.reliability import reliabilities
from vsr_runtime.text.labels import LabelledClip, read_labels
from vsr_sdk import Recognizer, enroll

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("engine")
parser.add_argument("enrol", type=Path, help="labelled clips; the first takes of each phrase are used")
parser.add_argument("test", type=Path, nargs="+", help="labelled clips; each folder is reported apart")
parser.add_argument("--speaker")
parser.add_argument("--takes", type=int, nargs=2, default=(3, 3), metavar=("FEWEST", "MOST"))
parser.add_argument("--every", type=int, default=1, help="enrol only one phrase in this many")
arguments = parser.parse_args()


def first_takes(clips: Sequence[LabelledClip]) -> list[LabelledClip]:
    fewest, most = arguments.takes
    counts = Counter(clip.words for clip in clips)
    phrases = sorted(words for words, count in counts.items() if count >= fewest)[:: arguments.every]
    return [clip for words in phrases for clip in [one for one in clips if one.words == words][:most]]


takes = first_takes([c for c in read_labels(arguments.enrol)[0] if arguments.speaker in (None, c.speaker)])
enrolled = {take.words for take in takes}
with TemporaryDirectory() as scratch:
    with Path(scratch, "metadata.csv").open("w", newline="") as table:
        rows = [(Path(shutil.copy(take.path, scratch)).name, take.text) for take in takes]
        csv.writer(table).writerows([("file_name", "text"), *rows])
    report = enroll(scratch, Path(scratch, "prompt.npz"), engine=arguments.engine)
    reader = Recognizer(arguments.engine, report.path)
print(f"{len(enrolled)} phrases from {report.clips} takes: {report.size / 1000:.0f} KB")
for folder in arguments.test:
    results = [(clip.words, reader.read(clip.path)) for clip in read_labels(folder)[0]]
    known = [(words, result) for words, result in results if words in enrolled]
    others = [result for words, result in results if words not in enrolled]
    right = sum(tuple(result.text.split()) == words for words, result in known)
    rejected = sum(not result.text for _, result in known)
    sure = reliabilities([result for _, result in known], [words for words, _ in known]).get("sentences")
    print(f"{folder}\n  enrolled phrases: {right} of {len(known)} right, {rejected} rejected; {sure}")
    print(f"  others: {sum(bool(result.text) for result in others)} of {len(others)} accepted")

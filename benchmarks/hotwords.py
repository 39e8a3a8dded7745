"""What hotwords gain in free decoding, and what they insert that nobody said."""

import argparse
from collections import Counter
from pathlib import Path

from vsr_runtime.text.labels import read_labels
from vsr_sdk import Recognizer, extract_lips

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+")
parser.add_argument("--hotwords", nargs="+", required=True)
arguments = parser.parse_args()
clips = [
    (Counter(clip.words), extract_lips(clip.path))
    for folder in arguments.folders
    for clip in read_labels(folder)[0]
]
hot, plain = [word.lower() for word in arguments.hotwords], Recognizer(free=True)

for name, reader in (("without", plain), ("with", plain.with_options(hotwords=hot))):
    read = [(said, Counter(reader.read(lips).text.split())) for said, lips in clips]
    found = sum(min(said[word], heard[word]) for said, heard in read for word in hot)
    false = sum((heard - said)[word] for said, heard in read for word in hot)
    others = sum(count for said, heard in read for word, count in (said & heard).items() if word not in hot)
    total = sum(said[word] for said, _ in clips for word in hot)
    print(f"{name}: {found} of {total} hotwords found, {false} false ones; {others} other words right")

"""Pairwise F1 of `vsr-sdk prepare` on who is who, in a shuffled and renamed mix of people."""

import argparse
import csv
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from prepare_clustering import pairwise_scores
from vsr_train.preparation.recordings import find_recordings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "folders", type=Path, nargs="+", help="Each is one person, unless its labels name speakers."
)
parser.add_argument("--face-model", required=True)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--clips", type=int, default=8, help="Of each person, at most.")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

mix, corpus, by_person = arguments.out / "mix", arguments.out / "corpus", defaultdict(list)
for folder in arguments.folders:
    for clip in find_recordings(folder, arguments.out)[0]:
        by_person[clip.speaker or folder.name].append(clip)
rng, person_in = np.random.default_rng(arguments.seed), {}
chosen = [
    (name, own[at]) for name, own in by_person.items() for at in rng.permutation(len(own))[: arguments.clips]
]
mix.mkdir(parents=True, exist_ok=True)
for number, (person, clip) in zip(rng.permutation(len(chosen)), chosen, strict=True):
    copy = Path(shutil.copyfile(clip.path, mix / f"{number:04}{clip.path.suffix}"))
    copy.with_suffix(".txt").write_text(clip.text)
    person_in[copy.name] = person
options = ["--out", str(corpus), "--face-model", arguments.face_model, "--workers", "1"]
subprocess.run([sys.executable, "-m", "vsr_sdk", "prepare", str(mix), *options], check=True)


def column(table: str, name: str) -> dict[str, str]:
    with (corpus / table).open(encoding="utf-8-sig") as file:
        return {row["file_name"]: row[name] for row in csv.DictReader(file)}


origins = column("origins.csv", "recording")
pairs = [(person_in[origins[name]], speaker) for name, speaker in column("metadata.csv", "speaker").items()]
truth, found = (np.unique(names, return_inverse=True)[1] for names in zip(*pairs, strict=True))
print(f"{len(pairs)} of {len(chosen)} clips, {truth.max() + 1} people, {found.max() + 1} speakers found")
print("precision {:.3f}, recall {:.3f}, F1 {:.3f}".format(*pairwise_scores(truth, found)))
print(
    ", ".join(
        f"{person} as {speaker}: {count}" for (person, speaker), count in sorted(Counter(pairs).items())
    )
)

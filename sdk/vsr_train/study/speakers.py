"""The people in a study, each with clips to enrol on and clips to test on."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import LabelledClip, LeftOut, read_labels
from vsr_train.data.corpus import Corpus


@dataclass(frozen=True)
class Speaker:
    name: str
    enroll: list[LabelledClip]
    test: list[LabelledClip]
    left_out: list[LeftOut]


def speaker_in(folder: Path, with_test: bool) -> Speaker:
    if not (folder / "enroll").is_dir() or (with_test and not (folder / "test").is_dir()):
        raise LabelError(
            f"{folder}: a speaker's folder holds two folders of labelled clips, enroll/ and test/."
        )
    enroll, left_out = read_labels(folder / "enroll")
    test, more = read_labels(folder / "test") if with_test else ([], [])
    return Speaker(name=folder.resolve().name, enroll=enroll, test=test, left_out=left_out + more)


def speakers_held_out_of(corpus: Corpus) -> list[Speaker]:
    """Where the splits set no enrolment clips aside, half of the speaker's clips are, as in Kim et al."""
    splits, _ = corpus.read()
    by_speaker: dict[str, tuple[list[LabelledClip], list[LabelledClip]]] = defaultdict(lambda: ([], []))
    for index, split in enumerate(("enroll", "test")):
        for clip in splits[split]:
            by_speaker[clip.speaker][index].append(clip)
    speakers = []
    for name, (enroll, test) in sorted(by_speaker.items()):
        if not enroll:
            shuffled = [test[index] for index in np.random.default_rng(0).permutation(len(test))]
            enroll, test = shuffled[: len(test) // 2], shuffled[len(test) // 2 :]
        if name and test:
            speakers.append(Speaker(name=name, enroll=enroll, test=test, left_out=[]))
    if not speakers:
        raise LabelError(
            f"{corpus.folder}: there is no named test speaker. Give --splits or --speaker folders, "
            "or run `vsr-sdk prepare` with --held-out."
        )
    return speakers

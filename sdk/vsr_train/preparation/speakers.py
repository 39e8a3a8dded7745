"""Who is who. A clip that has a speaker keeps them, and the others join a known speaker or a new one."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TypeVar

import numpy as np

from vsr_train.preparation.clustering import Groups, cluster, near_pairs

Item = TypeVar("Item")
NUMBERED_NAME = re.compile(r"speaker\d{4,}")
_CLIPS_PER_KNOWN_SPEAKER = 12
# The distance within which dlib trained the faces of one person to lie.
_MAY_BE_ONE_PERSON = 0.6


@dataclass(frozen=True)
class Appearance:
    """A clip whose face is to be looked at."""

    key: str
    path: Path
    speaker: str


@dataclass(frozen=True)
class People:
    names: list[str]
    faces: Groups
    of_clip: dict[str, str]


@dataclass(frozen=True)
class SharedSpeaker:
    speaker: str
    corpus: Path
    known_there_as: str
    distance: float


@dataclass(frozen=True)
class Identities:
    speakers: dict[str, str] = field(default_factory=dict)
    """By each clip's key."""
    lookalikes: list[tuple[str, str, float]] = field(default_factory=list)
    shared: list[SharedSpeaker] = field(default_factory=list)


Faces = tuple[Sequence[Appearance], Groups]


def spread(items: Sequence[Item], most: int) -> list[Item]:
    return [
        items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    ]


def worth_embedding(clips: Sequence[Appearance]) -> list[Appearance]:
    """Every clip without a speaker, and enough of each known speaker's to know them again."""
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.speaker].append(clip)
    return [
        clip
        for name, own in by_speaker.items()
        for clip in (spread(own, _CLIPS_PER_KNOWN_SPEAKER) if name else own)
    ]


def identify(
    clips: Sequence[Appearance],
    faces: Groups,
    threshold: float,
    is_retired: Callable[[str], bool],
    by_clip: bool = False,
) -> People:
    """New speakers get numbers neither in use nor retired, or with `by_clip` their first clip's name."""
    taken, seen = {clip.speaker.casefold() for clip in clips}, ~np.isnan(faces.variances)
    clips = [clip for clip, shows in zip(clips, seen, strict=True) if shows]
    faces = Groups.of_clips(faces.centres[seen], faces.variances[seen])
    known = {name: index for index, name in enumerate(sorted({clip.speaker for clip in clips} - {""}))}
    labels = cluster(faces, np.array([known.get(clip.speaker, -1) for clip in clips], int), threshold)
    names = dict(enumerate(known))
    fresh = (
        name for number in count(1) if (name := f"speaker{number:04}") not in taken and not is_retired(name)
    )
    for clip, label in zip(clips, labels.tolist(), strict=True):
        if label not in names:
            names[label] = str(clip.path) if by_clip else next(fresh)
    of_clip = {clip.key: names[label] for clip, label in zip(clips, labels.tolist(), strict=True)}
    return People([names[label] for label in range(len(names))], faces.pooled(labels), of_clip)


def lookalikes(people: People) -> list[tuple[str, str, float]]:
    """Where to look for one person under two names, likeliest first."""
    pairs = near_pairs(people.faces, people.faces, _MAY_BE_ONE_PERSON)
    distances = {(min(one, other), max(one, other)): apart for one, other, apart in pairs if one != other}
    return [
        (people.names[one], people.names[other], round(apart, 3)) for (one, other), apart in distances.items()
    ]


def identities(
    ours: Faces,
    others: dict[Path, Faces],
    threshold: float,
    is_retired: Callable[[str], bool] = lambda _: False,
) -> Identities:
    people, shared = identify(*ours, threshold, is_retired), []
    for corpus, faces in others.items():
        theirs = identify(*faces, threshold, is_retired, by_clip=True)
        pairs = near_pairs(people.faces, theirs.faces, threshold)
        shared += [
            SharedSpeaker(people.names[one], corpus, theirs.names[other], apart)
            for one, other, apart in pairs
        ]
    return Identities(people.of_clip, lookalikes(people), shared)

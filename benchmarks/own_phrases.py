"""Own commands, for people whom the verifier's fit never saw.

ENGINES is what tools/fit_verifier.py wrote. DATA holds commands/, days/, grid/ and talk/.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np

from vsr_calibration import staging
from vsr_runtime.limits import FPS
from vsr_runtime.progress import quietly
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.text.labels import LabelledClip, read_labels, videos_in
from vsr_runtime.vision.crop_many import crop_many
from vsr_sdk import FrameOptions, LipClip, PhraseBook, Recognizer, VsrError, extract_lips

Takes = Mapping[str, Sequence[LipClip]]
TOTALS = defaultdict[str, Counter[str]](Counter)


def by_text(labels: Sequence[LabelledClip], cropped: bool = False) -> Takes:
    takes, options = defaultdict(list), FrameOptions(cropped=cropped)
    for label, lips in crop_many(labels, lambda one: extract_lips(one.path, options=options), quietly):
        takes[label.text].append(lips)
    return takes


def some(takes: Takes, texts: Iterable[str], first: int = 0, end: int | None = None) -> Takes:
    return {text: takes[text][first:end] for text in texts}


class Trial:
    def __init__(self, engine: Path | None, takes: Takes) -> None:
        self.book = PhraseBook(engine=engine)
        for text, own in takes.items():
            self.book.add(text, [clip for clip in own if speech_of(clip)])
        self.reader = Recognizer(engine, self.book.to_bytes())

    def score(self, name: str, takes: Takes) -> None:
        """Whatever is not in the book is no command."""
        for text, own in takes.items():
            for result in map(self.reader.read, own):
                if text in self.book.phrases:
                    outcome = {text: "right", "": "offered" if result.suggestion == text else "missed"}
                    TOTALS[name][outcome.get(result.text, "wrong")] += 1
                else:
                    TOTALS[name][
                        "accepted" if result.text else "offered" if result.suggestion else "ignored"
                    ] += 1

    def correct(self, said: Iterable[tuple[str, LipClip]]) -> None:
        for text, clip in said:
            try:
                self.book.correct(self.reader.read(clip), text)
            except VsrError:
                TOTALS["corrections"]["refused"] += 1
        self.reader = self.reader.with_prompt(self.book.to_bytes())


def one_person(folder: Path, engine: Path, talk: Takes) -> None:
    enrolled, test, other = (by_text(read_labels(folder / part)[0]) for part in ("enroll", "test", "other"))
    trial, rng = Trial(engine, enrolled), np.random.default_rng(1)
    trial.score(f"the same sitting, {folder.name}", test)
    trial.score("other words", other)
    trial.score("talk", talk)
    few = some(test, test, end=3)
    trial.score(
        "at 0.6 of the pace", {text: [staging.slowed(one, 1 / 0.6) for one in few[text]] for text in few}
    )
    trial.score(
        "staged light, pose and pace",
        {text: [staging.another_day(one, rng) for one in few[text]] for text in few},
    )
    clips = [clip for own in few.values() for clip in own if len(clip) > 2 * FPS]
    trial.score("half a phrase", {"": [half for clip in clips for half in halves(clip)]})
    for count in (1, 2):
        fewer = Trial(engine, some(enrolled, enrolled, end=count))
        fewer.score(f"from {count} takes", few)
        fewer.score(f"from {count} takes, other words", some(other, other, end=3))
    for size in (1, 2, 3):
        for texts in list(zip(*[iter(enrolled)] * size, strict=False))[:3]:
            small = Trial(engine, some(enrolled, texts, end=3))
            small.score(f"{size} phrases", some(test, texts))
            small.score(
                f"{size} phrases, other speech", some({**other, **few}, {*other, *few} - {*texts}, end=2)
            )
    if len(other) > 3:
        joined_words(engine, some(enrolled, list(enrolled)[:4]), other)


def halves(clip: LipClip) -> tuple[LipClip, LipClip]:
    speech = speech_of(clip)
    assert speech is not None
    middle = int(np.median(speech.ticks[speech.moving]) + (speech.start - clip.start) * FPS)
    return clip.between(0, middle), clip.between(middle, len(clip))


def joined_words(engine: Path, beside: Takes, words: Takes) -> None:
    """A phrase is two real words, one after the other. It is then said with either of them changed."""
    names = list(words)
    for first, second, third in zip(names, names[1:] + names[:1], names[4:] + names[:4], strict=True):
        said = {
            f"{a} then {b}": list(map(staging.joined, words[a], words[b]))
            for a, b in ((first, second), (first, third), (third, second))
        }
        phrase, *misses = said
        trial = Trial(engine, {**some(said, [phrase], end=4), **beside})
        trial.score("two joined words", some(said, [phrase], 4, 8))
        trial.score("two joined words, one changed", some(said, misses, 4, 8))


def grid_pairs(grid: Path) -> None:
    """The first two words of s1's sentences, such as "set red" and "set white". No fit saw these cuts."""
    times, labels = defaultdict(list), defaultdict(list)
    with (grid / "word_times.csv").open() as file:
        for row in csv.DictReader(file):
            times[Path(row["file_name"]).name].append(
                [round(FPS * float(row[at])) for at in ("start", "end")]
            )
    for label in read_labels(grid / "train")[0]:
        if label.speaker == "s1":
            labels[" ".join(label.words[:2])].append(label)

    def cut(label: LabelledClip) -> LipClip:
        first, second, *_ = times[label.path.name]
        return staging.part_of(extract_lips(label.path), max(first[0] - 3, 0), second[1] + 1)

    takes = {
        text: [lips for _, lips in crop_many(own[::5][:8], cut, quietly)]
        for text, own in sorted(labels.items())
    }
    texts = np.array(list(takes)).reshape(4, 4)
    for turn in range(4):
        own = np.roll(texts, turn, axis=1).diagonal().tolist()
        trial = Trial(None, some(takes, own, end=4))
        trial.score("GRID's pairs", some(takes, own, 4))
        trial.score("GRID's pairs, one word changed", some(takes, takes.keys() - own, 4))


def other_days(folder: Path) -> None:
    """No fit has seen this man."""
    days = [by_text(read_labels(day)[0], cropped=True) for day in sorted(folder.glob("day*"))]
    names = sorted(days[0])
    for own, rest in permutations((names[:6], names[6:])):
        for first in days:
            trial = Trial(None, some(first, own, end=4))
            trial.score("names, the same day", some(first, own, 4))
            for day in (day for day in days if day is not first):
                trial.score("names, another day", some(day, own, 4))
                trial.score("other names, another day", some(day, rest, 8))
                confirmed = Trial(None, some(first, own, end=4))
                confirmed.correct((name, clip) for name in own for clip in day[name][:2])
                confirmed.score("names, another day, two of each confirmed", some(day, own, 4))
    for name, every in (("after 126 right corrections", 999), ("with every tenth wrong", 10)):
        trial, own = Trial(None, some(days[0], names[:6], end=4)), names[:6]
        said = [
            (place, day[text][take]) for day in days for take in range(7) for place, text in enumerate(own)
        ]
        trial.correct((own[place - (n % every == 0)], clip) for n, (place, clip) in enumerate(said, start=1))
        for day in days:
            trial.score(name, some(day, own, 7))


def main(engines: Path, data: Path) -> None:
    talk = {"": by_text(videos_in(data / "talk"))[""]}
    for person in sorted(one for one in (data / "commands").iterdir() if one.is_dir()):
        one_person(person, engines / f"without-{person.name}", {"": talk[""][::3]})
    grid_pairs(data / "grid")
    other_days(data / "days")
    TOTALS["the same sitting"] = sum((one for name, one in TOTALS.items() if "sitting" in name), Counter())
    for name, counts in TOTALS.items():
        print(f"{name}: of {counts.total()}, {dict(counts.most_common())}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", type=Path)
    parser.add_argument("data", type=Path)
    main(**vars(parser.parse_args()))

"""Own commands, for people whom the verifier's fit never saw.

ENGINES is what tools/fit_verifier.py wrote. DATA holds commands/ and talk/.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.limits import FPS
from vsr_runtime.progress import quietly
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.text.labels import read_labels, videos_in
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.video import read_video
from vsr_sdk import LipClip, PhraseBook, Recognizer, extract_lips

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("engines", type=Path)
parser.add_argument("data", type=Path)
arguments = parser.parse_args()
Takes = Sequence[tuple[str, LipClip]]
REST_FRAMES = 2 * FPS


def takes_in(folder: Path, labelled: bool = True) -> Takes:
    labels = read_labels(folder)[0] if labelled else videos_in(folder)
    return [
        (label.text, lips) for label, lips in crop_many(labels, lambda one: extract_lips(one.path), quietly)
    ]


def book_of(takes: Iterable[tuple[str, LipClip]], engine: Path) -> PhraseBook:
    book = PhraseBook(engine=engine)
    for text, lips in takes:
        book.add(text, [lips])
    return book


def tally(reader: Recognizer, takes: Takes) -> Counter[str]:
    counts = Counter(takes=len(takes))
    for text, lips in takes:
        result = reader.read(lips)
        counts["first"] += [one.text for one in result.alternatives[:1]] == [text]
        counts["rejected" if not result.text else "right" if result.text == text else "wrong"] += 1
    return counts


def with_rests(video: Path) -> Iterator[Pixels]:
    lips = extract_lips(video)
    assert lips.made_up is not None
    frames = list(read_video(video))[
        round(FPS * lips.start) + int(lips.made_up.argmin()) :
    ]  # some start in the dark
    noise = np.random.default_rng(0).integers(-2, 3, (7, *frames[0].shape[:2], 1))
    rests = (
        [(one + noise[tick % 7]).clip(0, 255).astype(np.uint8) for tick in range(REST_FRAMES // 2)]
        for one in (frames[0], frames[-1])
    )
    yield from (*next(rests), *frames, *next(rests))


def in_a_stream(reader: Recognizer, folder: Path) -> int:
    def texts(video: Path) -> list[str]:
        return [update.text for update in reader.stream(with_rests(video), partials=False) if update.text]

    return sum(texts(clip.path) == [clip.text] for clip in read_labels(folder)[0])


def twenty_commands(takes: Takes, base: Recognizer, engine: Path, totals: dict[str, Counter[str]]) -> None:
    groups = defaultdict(list)
    for text, lips in (take for take in takes if speech_of(take[1])):
        groups[text].append((text, lips))
    later = [take for own in groups.values() for take in own[6:]]
    for count in (1, 2, 3, 5):
        book = book_of((take for own in groups.values() for take in own[:count]), engine)
        totals[f"20 commands from {count} takes"] += tally(base.with_prompt(book.to_bytes()), later)
        if count == 2:
            reader = base.with_prompt(book.to_bytes())
            tried = (
                (text, reader.read(lips))
                for turn in range(2, 6)
                for text, lips in (own[turn] for own in groups.values())
            )
            for text, result in [
                (text, result) for text, result in tried if result.text != text and result.sample
            ][:5]:
                book.correct(result, text)
            totals["20 commands from 2 takes, after 5 corrections"] += tally(
                base.with_prompt(book.to_bytes()), later
            )
    book = book_of((take for own in groups.values() for take in own[:4]), engine)
    start = time.perf_counter()
    book.add("One more", [lips for _, lips in later[:4]])
    size = len(book.to_bytes())
    print(
        f"adding 4 takes to 20 phrases and saving: {time.perf_counter() - start:.2f} s, {size / 1000:.0f} KB"
    )


def two_phrases(
    enrolled: Takes,
    test: Takes,
    other: Takes,
    base: Recognizer,
    engine: Path,
    totals: dict[str, Counter[str]],
) -> None:
    """Books of two phrases with three takes each, alone and with one take of each other phrase to reject."""
    texts = list(dict.fromkeys(text for text, _ in enrolled))
    for pair in zip(texts[::2], texts[1::2], strict=False):
        own = (take for text in pair for take in [one for one in enrolled if one[0] == text][:3])
        book = book_of(own, engine)
        reader = base.with_prompt(book.to_bytes())
        totals["2 phrases"] += tally(reader, [take for take in test if take[0] in pair])
        totals["2 phrases, other phrases"] += tally(reader, [take for take in test if take[0] not in pair])
        totals["2 phrases, other words"] += tally(reader, other)
        book.add_other([lips for text, lips in dict(enrolled).items() if text not in pair])
        reader = base.with_prompt(book.to_bytes())
        totals["2 phrases and add_other"] += tally(reader, [take for take in test if take[0] in pair])
        totals["2 phrases and add_other, other words"] += tally(reader, other)


talk, totals = takes_in(arguments.data / "talk", labelled=False), defaultdict[str, Counter[str]](Counter)
for person in sorted(one for one in (arguments.data / "commands").iterdir() if one.is_dir()):
    engine = arguments.engines / f"without-{person.name}"
    base, (enrolled, test, other) = (
        Recognizer(engine),
        (takes_in(person / part) for part in ("enroll", "test", "other")),
    )
    reader = base.with_prompt(book_of(enrolled, engine).to_bytes())
    own = {"test": tally(reader, test), "other": tally(reader, other), "talk": tally(reader, talk)}
    own["test"]["right in a stream"] = in_a_stream(reader, person / "test")
    print(person.name, *(f"  {name}: {dict(counts)}" for name, counts in own.items()), sep="\n")
    for name, counts in own.items():
        totals[name] += counts
    two_phrases(enrolled, test, other, base, engine, totals)
    if len({text for text, _ in (*enrolled, *other)}) == 20:
        twenty_commands([*enrolled, *test, *other], base, engine, totals)
print("all", *(f"  {name}: {dict(counts)}" for name, counts in totals.items()), sep="\n")

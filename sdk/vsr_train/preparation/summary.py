"""The corpus in figures, as the papers table theirs, and a page on which to check the speakers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from vsr_train.preparation.held_out import PARTS, Division
from vsr_train.preparation.speakers import SharedSpeaker
from vsr_train.preparation.tables import Entry

SUMMARY_FILE = "summary.html"
_OVERLAP = (
    "Words are distinct words. Overlap is the share of them that also occur in the enrolment clips, "
    "or for enrolment itself in the training clips."
)
_STYLE = (
    "body{font-family:sans-serif;margin:2em}td,th{padding:.2em .8em;text-align:right}"
    "td:first-child,th:first-child{text-align:left}img{max-width:100%}"
)


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            [
                self.title,
                *("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in lines),
            ]
        )

    def html(self) -> str:
        rows = [_html_row("th", self.header), *(_html_row("td", row) for row in self.rows)]
        return f"<h2>{escape(self.title)}</h2>\n<table>\n{''.join(rows)}</table>\n"


def _html_row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"


def summary_tables(
    entries: Sequence[Entry], division: Division, shared: Sequence[SharedSpeaker]
) -> list[Table]:
    """Of the clips that have a text. A table with no rows is left out."""
    by_split: dict[str, list[Entry]] = {split: [] for split in ("train", *PARTS)}
    by_speaker: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: {part: [] for part in PARTS})
    for entry in entries:
        by_split[split := division.split_of(entry)].append(entry)
        if division.of_speaker.get(entry.speaker.casefold()) == "test":
            by_speaker[entry.speaker][split].append(entry)
    trained, columns = _vocabulary(by_split["train"]), ("clips", "minutes", "words", "overlap")

    def figures(parts: Mapping[str, list[Entry]], split: str) -> tuple[str, ...]:
        words, own = _vocabulary(parts[split]), parts[split]
        known = trained if split == "enroll" else _vocabulary(parts["enroll"])
        overlap = "-" if split == "train" or not known else f"{len(words & known) / len(words):.2f}"
        return str(len(own)), f"{sum(one.seconds for one in own) / 60:.1f}", str(len(words)), overlap

    def split_of(speaker: str) -> str:
        return division.of_speaker.get(speaker.casefold(), "-")

    whole = [
        (split, str(len({one.speaker for one in own} - {""})), *figures(by_split, split))
        for split, own in by_split.items()
        if own
    ]
    held = [
        (name, part, *figures(parts, part))
        for name, parts in sorted(by_speaker.items())
        for part in PARTS
        if parts[part]
    ]
    both = [
        (one.speaker, split_of(one.speaker), str(one.corpus), one.known_there_as, f"{one.distance:.2f}")
        for one in shared
    ]
    tables = [
        Table("Splits", ("split", "speakers", *columns), whole),
        Table("Held-out speakers", ("speaker", "part", *columns), held),
        Table("Shared speakers", ("speaker", "split", "corpus", "known there as", "distance"), both),
    ]
    return [table for table in tables if table.rows]


def _vocabulary(entries: Iterable[Entry]) -> set[str]:
    return {word for entry in entries for word in entry.words}


def summary_page(tables: Sequence[Table], entries: Sequence[Entry], sheets: Mapping[str, str]) -> bytes:
    seconds = defaultdict(list)
    for entry in entries:
        seconds[entry.speaker].append(entry.seconds)
    speakers = (
        f"<h3>{escape(name or 'No face found')}</h3>\n<p>Clips: {len(own)}. Minutes: "
        f"{sum(own) / 60:.1f}.</p>\n"
        f'<img loading="lazy" src="{escape(sheets[name])}" alt="The faces of {escape(name)}">\n'
        for name, own in sorted(seconds.items())
    )
    return (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Corpus</title>\n'
        f"<style>{_STYLE}</style>\n"
        f"<h1>Corpus</h1>\n<p>{_OVERLAP}</p>\n{''.join(table.html() for table in tables)}<h2>Speakers</h2>\n"
        "<p>Each sheet should show one person, and each person should have one sheet: lookalikes.csv says "
        "which to compare. To correct a clip, find the name under its face in metadata.csv, change its "
        "speaker, and run the command again.</p>\n"
        f"{''.join(speakers)}</html>\n"
    ).encode(errors="backslashreplace")

"""Chooses the speakers who never train, and divides each one's clips as Yeo et al. do."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from vsr_calibration.splits import split_rows
from vsr_runtime.errors import LabelError
from vsr_runtime.limits import MIN_TAKES
from vsr_train.preparation.tables import Entry, id_of, write_table

PARTS = ("enroll", "validation", "test")
FEWEST_CLIPS = MIN_TAKES + 2
# The paper holds out 20 speakers, each with about 45, 10 and 6 minutes in these parts.
_MOST_SPEAKERS, _USUAL_SECONDS = 20, 61 * 60
_SHARES = {"test": 0.1, "validation": 0.16}
_SPEAKERS_PER_HELD_OUT = 10


@dataclass(frozen=True)
class Division:
    of_speaker: dict[str, str]
    """By the name in lower case. A held-out speaker's is "test", so that no clip given to them can train."""
    of_clip: dict[str, str]

    def split_of(self, entry: Entry) -> str:
        return self.of_clip.get(id_of(entry.name)) or self.of_speaker[entry.speaker.casefold()]


def read_division(table: Path) -> Division:
    division = Division({}, {})
    for row in split_rows(table) if table.exists() else ():
        name, split = row.cells.get("file_name"), row.cells["split"]
        rows, key = (
            (division.of_clip, id_of(name))
            if name
            else (division.of_speaker, row.cells.get("speaker", "").casefold())
        )
        if rows.setdefault(key, split) != split:
            raise LabelError(f"{table}, line {row.line}: {key} is in both {rows[key]} and {split}. Keep one.")
    return division


def divide(
    entries: Sequence[Entry], earlier: Division, count: int | None, seen: Collection[str] = ()
) -> Division:
    """Earlier choices stand, unless `count` differs. Nobody in `seen`, whom another corpus has, is chosen."""
    by_speaker = defaultdict(list)
    for entry in entries:
        by_speaker[entry.speaker.casefold()].append(entry)
    # A clip whose face was not found may show anyone.
    division = Division({}, {id_of(entry.name): "test" for entry in by_speaker.pop("", [])})
    held = _held_out(by_speaker, earlier, count, {name.casefold() for name in seen})
    for name, own in by_speaker.items():
        if name in held:
            division.of_speaker[name] = "test"
            division.of_clip.update(_parts(own, earlier))
            continue
        before = earlier.of_speaker.get(name)
        division.of_speaker[name] = "validation" if before == "validation" else "train"
        ids = [id_of(entry.name) for entry in own]
        # The user's own validation clips stay, but not the parts of someone who was held out.
        if before == "train" and all(earlier.of_clip.get(one) != "enroll" for one in ids):
            division.of_clip.update(
                {one: "validation" for one in ids if earlier.of_clip.get(one) == "validation"}
            )
    return division


def _held_out(
    by_speaker: dict[str, list[Entry]], earlier: Division, count: int | None, seen: set[str]
) -> set[str]:
    def was_held_out(name: str) -> bool:
        if name in earlier.of_speaker:
            return earlier.of_speaker[name] in ("test", "enroll")
        return 2 * sum(id_of(entry.name) in earlier.of_clip for entry in by_speaker[name]) > len(
            by_speaker[name]
        )

    seconds = {name: sum(entry.seconds for entry in own) for name, own in by_speaker.items()}
    half = sum(seconds.values()) / 2
    # Whoever makes up most of the corpus is needed for training.
    ranked = sorted(
        seconds, key=lambda name: (seconds[name] > half, abs(math.log(seconds[name] / _USUAL_SECONDS)))
    )
    held = dict.fromkeys(filter(was_held_out, ranked))
    free = [
        name
        for name in ranked
        if name not in held and name not in seen and len(by_speaker[name]) >= FEWEST_CLIPS
    ]
    if count is None:
        usual = min(math.ceil(len(by_speaker) / _SPEAKERS_PER_HELD_OUT), _MOST_SPEAKERS, len(by_speaker) - 1)
        # Someone who has been listed for training may have been trained on.
        new = [name for name in free if name not in earlier.of_speaker]
        return set(held or new[: max(usual, 0)])
    return set([*held, *free][:count])


def _parts(own: Sequence[Entry], earlier: Division) -> dict[str, str]:
    """Test clips are the last, so that they come from other recordings than the enrolment where they can."""
    ids = [id_of(entry.name) for entry in own]
    parts = {one: earlier.of_clip[one] for one in ids if earlier.of_clip.get(one) in PARTS}
    new, filled = [one for one in ids if one not in parts], Counter(parts.values())
    for part, share in _SHARES.items():
        for _ in range(min(max(round(share * len(ids)), 1) - filled[part], len(new))):
            parts[new.pop()] = part
    return parts | dict.fromkeys(new, "enroll")


def write_division(table: Path, entries: Sequence[Entry], division: Division) -> None:
    speakers = sorted({entry.speaker for entry in entries} - {""})
    rows = [("", name, division.of_speaker[name.casefold()]) for name in speakers]
    rows += [
        (entry.name, "", split) for entry in entries if (split := division.of_clip.get(id_of(entry.name)))
    ]
    if rows:
        write_table(table, ("file_name", "speaker", "split"), rows)
    else:
        table.unlink(missing_ok=True)

"""Writes a corpus's tables, contact sheets and summary from its entries."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vsr_calibration.splits import SPLITS_FILE
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.labels import LeftOut
from vsr_train.preparation.held_out import FEWEST_CLIPS, Division, divide, read_division, write_division
from vsr_train.preparation.records import Record, Records
from vsr_train.preparation.speaker_sheets import update_sheets
from vsr_train.preparation.speakers import SharedSpeaker
from vsr_train.preparation.summary import SUMMARY_FILE, Table, summary_page, summary_tables
from vsr_train.preparation.tables import Entry, id_of, last_speakers, write_entries, write_table
from vsr_train.preparation.workers import Workers

LEFT_OUT_FILE = "left_out.csv"
LOOKALIKES = "lookalikes.csv", ("speaker", "looks_like", "distance")
SHARED = "shared_speakers.csv", ("speaker", "corpus", "known_there_as", "distance")
_CLIP_FILE = re.compile(r"[0-9a-f]{16}(-\d+)?\.\w+")


@dataclass(frozen=True)
class PreparationReport:
    entries: list[Entry]
    tables: list[Table]
    shared: Sequence[SharedSpeaker]
    left_out: list[LeftOut]
    leftovers: dict[Path, str]
    """Clips that are on disk and in no table, each with its last speaker."""


def publish(
    corpus: Path,
    entries: list[Entry],
    workers: Workers,
    left_out: Sequence[LeftOut] = (),
    shared: Sequence[SharedSpeaker] = (),
    held_out: int | None = None,
    on_progress: OnProgress = quietly,
) -> PreparationReport:
    records, earlier = Records(corpus).all(), read_division(corpus / SPLITS_FILE)
    left_out = write_left_out(corpus, left_out, records)
    labelled = [entry for entry in entries if entry.words]
    division = divide(labelled, earlier, held_out, {one.speaker for one in shared})
    # First, so that after a kill no clips stand without the splits that keep some out of training.
    write_division(corpus / SPLITS_FILE, labelled, division)
    write_entries(corpus, entries, records)
    for note in _notes_on(division, earlier, held_out):
        on_progress(Progress("drawing contact sheets", 0, len(division.of_speaker), note))
    tables = summary_tables(labelled, division, shared)
    sheets = update_sheets(corpus, entries, workers, on_progress)
    write_file(corpus / SUMMARY_FILE, summary_page(tables, entries, sheets))
    unlisted = leftovers(corpus, {entry.name for entry in entries})
    speakers = last_speakers(corpus) if unlisted else {}
    return PreparationReport(
        entries, tables, shared, left_out, {path: speakers.get(id_of(path.name), "") for path in unlisted}
    )


def write_left_out(corpus: Path, unread: Sequence[LeftOut], records: Sequence[Record]) -> list[LeftOut]:
    left_out = [*unread, *(LeftOut(one.recording, reason) for one in records for reason in one.left_out)]
    write_table(corpus / LEFT_OUT_FILE, ("recording", "reason"), ((one.file, one.reason) for one in left_out))
    return left_out


def leftovers(corpus: Path, wanted: Collection[str]) -> list[Path]:
    """The clip files that have none of the `wanted` names."""
    files = (path for path in corpus.glob("clips/*/*") if _CLIP_FILE.fullmatch(path.name))
    return sorted(path for path in files if path.relative_to(corpus).as_posix() not in wanted)


def _notes_on(division: Division, earlier: Division, wanted: int | None) -> Iterator[str]:
    for name in sorted(earlier.of_speaker.keys() - division.of_speaker.keys()):
        yield f"dropped {name!r} from {SPLITS_FILE}: no clip with a text has this speaker."
    held = sum(split == "test" for split in division.of_speaker.values())
    if held < (1 if wanted is None else wanted):
        yield (
            f"speakers held out: {held}. Each needs {FEWEST_CLIPS} clips with a text, and must not be in an "
            "--against corpus. --held-out sets how many."
        )

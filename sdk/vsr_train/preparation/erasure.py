"""Erases people from a corpus: their clips and records, and all that was made from them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from vsr_calibration.splits import SPLITS_FILE
from vsr_runtime.errors import LabelError, OutputError
from vsr_runtime.text.table import read_table
from vsr_train.preparation.embeddings import Embeddings
from vsr_train.preparation.held_out import read_division
from vsr_train.preparation.publishing import LOOKALIKES, SHARED, PreparationReport, leftovers, publish
from vsr_train.preparation.records import RECORDS, Record, Records, label_digest, speaker_key
from vsr_train.preparation.speakers import NUMBERED_NAME
from vsr_train.preparation.tables import Entry, id_of, last_speakers, read_entries, write_table
from vsr_train.preparation.workers import started_workers

_CACHE_ENTRY = re.compile(r"[0-9a-f]{32}\.npy|\..*\.partial")


def erase(
    corpus: Path, speakers: Sequence[str], dropped: bool, caches: Sequence[Path] = ()
) -> tuple[int, PreparationReport]:
    """Erases these speakers' clips, and with `dropped` all that have lost their rows. Also says how many.

    The same call finishes the work after a kill.
    """
    if not (corpus / RECORDS).is_dir():
        raise OutputError(f"{corpus}: this is no corpus of `vsr-sdk prepare`. Name one with --out.")
    if missing := [cache for cache in caches if not cache.is_dir()]:
        raise OutputError(f"{missing[0]}: there is no such cache. Name the folder that `train --cache` got.")
    records, names = Records(corpus), {speaker_key(speaker) for speaker in speakers}
    with records.locked():
        by_key = records.by_key()
        entries = read_entries(corpus, list(by_key.values()))
        read_division(corpus / SPLITS_FILE)  # a fault in it shows before anything is deleted
        speaker_of, listed = _speakers(corpus, by_key, entries), {entry.name for entry in entries}
        known = {*speaker_of.values(), *(speaker_key(record.speaker) for record in by_key.values())} - {""}
        if unknown := sorted(name for name in names - known if not records.is_erased(speaker=name)):
            raise LabelError(
                f"{corpus}: there is no speaker {unknown[0]!r}. Check metadata.csv for the name."
            )
        doomed = {
            clip for clip, name in speaker_of.items() if name in names or (dropped and clip not in listed)
        }
        changed = dict(_trimmed(by_key, doomed, names))
        spared = speaker_of.keys() - doomed
        gone = set(speaker_of.values()) - {speaker_of[clip] for clip in spared}
        numbered = set(filter(NUMBERED_NAME.fullmatch, gone))  # so that no new person gets one of these
        for name in names | numbered | _given_names(by_key, doomed, speaker_of, names):
            records.mark_erased(speaker=name)
        for key in changed:
            records.mark_erased(key)
        # A file with no record is a killed run's, and may show anyone.
        for path in [*leftovers(corpus, spared), *corpus.rglob(".*.partial"), *_cached_crops(caches)]:
            _delete(path)
        Embeddings(corpus).clear()
        for key, record in changed.items():
            if record.clips:
                records.keep(key, record)
            else:
                records.forget(key)
        entries = [entry for entry in entries if entry.name not in doomed]
        _forget_comparisons(corpus, {speaker_key(entry.speaker) for entry in entries})
        with started_workers(1) as workers:
            return len(doomed), publish(corpus, entries, workers)


def _speakers(corpus: Path, records: dict[str, Record], entries: Sequence[Entry]) -> dict[str, str]:
    """Of every clip. A dropped one's is the last that its row had."""
    last = last_speakers(corpus) | {id_of(entry.name): entry.speaker for entry in entries}
    clips = (clip for record in records.values() for clip in record.clips)
    return {clip.name: speaker_key(last.get(id_of(clip.name)) or clip.speaker) for clip in clips}


def _given_names(
    records: dict[str, Record], doomed: set[str], speaker_of: dict[str, str], names: set[str]
) -> set[str]:
    """What the recordings' own labels call these people, who may have been renamed since."""
    clips = [clip for record in records.values() for clip in record.clips]
    theirs = {speaker_key(clip.speaker) for clip in clips if speaker_of[clip.name] in names}
    return theirs - {speaker_key(clip.speaker) for clip in clips if clip.name not in doomed} - {""}


def _trimmed(records: dict[str, Record], doomed: set[str], names: set[str]) -> Iterator[tuple[str, Record]]:
    """A recording of several people keeps the others' clips, but not its text, which has everyone's words."""
    for key, record in records.items():
        clips = [clip for clip in record.clips if clip.name not in doomed]
        if len(clips) < len(record.clips) or (not clips and speaker_key(record.speaker) in names):
            label = label_digest(record.label)
            yield key, Record(recording=record.recording, label=label, clips=clips, left_out=record.left_out)


def _cached_crops(caches: Sequence[Path]) -> list[Path]:
    """All of them, as an entry does not say whose it is."""
    return [path for cache in caches for path in cache.iterdir() if _CACHE_ENTRY.fullmatch(path.name)]


def _delete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"{path}: cannot delete it ({error.strerror}). Close it, and try again.") from error


def _forget_comparisons(corpus: Path, remaining: set[str]) -> None:
    for (name, header), people in ((LOOKALIKES, 2), (SHARED, 1)):
        if (corpus / name).exists():
            rows = read_table(corpus / name, dict.fromkeys(header, ()))
            cells = ([row.cells[column] for column in header] for row in rows)
            write_table(
                corpus / name,
                header,
                (own for own in cells if remaining >= {*map(speaker_key, own[:people])}),
            )

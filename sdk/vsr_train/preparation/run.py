"""Builds a corpus from a tree of recordings, or brings one up to date."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from vsr_calibration.splits import SPLITS_FILE
from vsr_runtime import extras
from vsr_runtime.errors import BackboneError, LabelError, VideoError
from vsr_runtime.formats.atomic import check_folder_target
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_train.data.transcribe.heard_file import source_of
from vsr_train.data.transcribe.sound import has_sound
from vsr_train.data.transcribe.whisper import Whisper
from vsr_train.hardware import explaining_out_of_memory
from vsr_train.preparation.clustering import THRESHOLD
from vsr_train.preparation.cutting import Cut, listen, look, write
from vsr_train.preparation.embeddings import Embeddings
from vsr_train.preparation.face_network import WHERE_TO_GET, FaceNetwork
from vsr_train.preparation.held_out import read_division
from vsr_train.preparation.publishing import LOOKALIKES, SHARED, PreparationReport, publish, write_left_out
from vsr_train.preparation.recordings import find_recordings, key_of, label_of
from vsr_train.preparation.records import ERASED, RECORDS, Record, Records, label_digest, speaker_key
from vsr_train.preparation.speakers import (
    Appearance,
    Identities,
    identities,
    worth_embedding,
)
from vsr_train.preparation.tables import Entry, id_of, last_speakers, read_entries, write_table
from vsr_train.preparation.workers import Workers, started_workers
from vsr_train.training.process_group import joined_process_group

_NEEDS_WHISPER = (
    "it has no text. Put its subtitles or a .txt beside it, or add --transcribe, which downloads Whisper."
)


@dataclass(frozen=True)
class PreparationJob:
    videos: Path
    face_model: Path | None = None
    whisper: str | None = None
    grammar: Grammar | None = None
    word_times: Path | None = None
    against: Sequence[Path] = ()
    held_out: int | None = None
    threshold: float = THRESHOLD
    workers: int | None = None


@explaining_out_of_memory(
    "the preparation, whose finished work is kept",
    "Close other programs that use it, give --transcribe a smaller model",
)
def prepare_corpus(
    job: PreparationJob, out: Path, on_progress: OnProgress = quietly
) -> PreparationReport | None:
    """Nothing is done twice, so the same call resumes after a kill, and takes in corrections and new videos.

    Under torchrun, only the first process reports.
    """
    if not (out / RECORDS).is_dir():
        check_folder_target(out, {RECORDS}, force=True)
    recordings, left_out = find_recordings(job.videos, out, job.word_times)
    others = {corpus: _appearances_in(corpus, number, out) for number, corpus in enumerate(job.against)}
    network = FaceNetwork(job.face_model) if job.face_model else None
    records = Records(out)
    with joined_process_group() as processes, started_workers(job.workers) as workers:
        on_progress = on_progress if processes.leads else quietly
        cuts, erased = _still_to_cut(recordings, job, records, left_out)
        # Faults in the user's corrections and options show now, and not after hours of work.
        entries = read_entries(out, earlier := records.all())
        read_division(out / SPLITS_FILE)
        for note in _notes_on(cuts, erased, entries, records):
            on_progress(Progress("cutting", 0, len(cuts), note))
        _check(job, cuts, entries, earlier, left_out)
        with records.locked(processes.leads):
            processes.wait_for_all()  # so that all have seen the same work to share
            _cut(cuts[processes.part], job, out, workers, on_progress)
            processes.wait_for_all()
            entries, embeddings = read_entries(out, records.all()), Embeddings(out)
            ours = [Appearance(one.name, out / one.name, one.speaker) for one in entries]
            ours = worth_embedding(ours) if others or not all(one.speaker for one in ours) else []
            if network is not None:
                clips = [(one.key, one.path) for own in (ours, *others.values()) for one in own]
                embeddings.make(clips[processes.part], network, workers, on_progress)
            processes.wait_for_all()
            if not processes.leads:
                return None
            is_retired = _retired_names(records, entries)
            found = _who_is_who(ours, others, embeddings, job.threshold, is_retired) if ours else Identities()
            report = _publish(out, job, found, left_out, workers, on_progress)
            embeddings.clear()
    return report


def _appearances_in(corpus: Path, number: int, out: Path) -> list[Appearance]:
    clips, _ = find_recordings(corpus, out)
    named = (
        Appearance(f"{number} {corpus.name} {one.path.relative_to(corpus)}", one.path, one.speaker)
        for one in clips
    )
    return worth_embedding(list(named))


def _still_to_cut(
    recordings: Sequence[LabelledClip], job: PreparationJob, records: Records, left_out: list[LeftOut]
) -> tuple[list[Cut], list[Path]]:
    """The largest first, so that cores and machines finish together. Also those that must stay erased."""
    cuts, erased, firsts = [], [], dict[str, Path]()
    for recording in sorted(recordings, key=lambda one: not one.words):  # of copies, one with a text wins
        path = recording.path
        try:
            key = key_of(path)
            record = records.find(key)
            done = record is not None and (
                not recording.words or label_digest(label_of(recording)) == label_digest(record.label)
            )
            if not done and (records.is_erased(key) or records.is_erased(speaker=recording.speaker)):
                erased.append(path)
                continue
            if firsts.setdefault(key, path) != path:
                raise VideoError(f"it is a copy of {firsts[key]}.")
            if done:
                continue
            if not recording.words and has_sound(path) and job.whisper is None:
                raise VideoError(_NEEDS_WHISPER)
            name = path.relative_to(job.videos).as_posix().encode(errors="backslashreplace").decode()
            cuts.append(Cut(key, recording, name))
        except VideoError as error:
            left_out.append(LeftOut.because(path, error))
        except OSError as error:
            left_out.append(LeftOut(str(path), f"cannot open the file ({error.strerror}). Check the path."))
    return sorted(cuts, key=lambda cut: -cut.recording.path.stat().st_size), erased


def _notes_on(
    cuts: Sequence[Cut], erased: Sequence[Path], entries: Sequence[Entry], records: Records
) -> Iterator[str]:
    if erased:
        yield (
            f"recordings passed over, as people or clips in them were erased: {len(erased)}, such as "
            f"{erased[0]}. To take them in again, delete {records.corpus / ERASED}."
        )
    listed = {entry.name for entry in entries}
    for cut in cuts:
        record = records.find(cut.key)
        if record is not None and any(clip.name not in listed for clip in record.clips):
            yield f"{cut.recording.path} has a new label and is cut again, so its dropped clips come back."


def _check(
    job: PreparationJob,
    cuts: Sequence[Cut],
    entries: Sequence[Entry],
    records: Sequence[Record],
    left_out: Sequence[LeftOut],
) -> None:
    unheard = any(problem.reason == _NEEDS_WHISPER for problem in left_out)
    nameless = not all([one.speaker for one in entries] + [cut.recording.speaker for cut in cuts])
    if job.face_model is None and (nameless or job.against or (unheard and not cuts and not entries)):
        raise BackboneError(f"telling speakers apart needs dlib's face network. {WHERE_TO_GET}")
    if job.whisper and not all(cut.recording.words for cut in cuts):
        extras.require("transcribe", "Labelling from the sound")
    if not cuts and not any(record.clips for record in records) and left_out:
        raise _nothing_usable(job, left_out)


def _cut(
    cuts: Sequence[Cut], job: PreparationJob, out: Path, workers: Workers, on_progress: OnProgress
) -> None:
    model = job.whisper or ""
    whisper = cache(lambda: Whisper(model, job.grammar))
    on_progress(Progress("cutting", 0, len(cuts)))
    seen = (cut for _, cut in workers.each(look, cuts))
    heard = (listen(cut, lambda sound: whisper().hear(sound), source_of(model)) for cut in seen)
    for done, (cut, record) in enumerate(workers.each(partial(write, corpus=out), heard), start=1):
        note = None if record.clips else f"left out {cut.recording.path}: {record.left_out[0]}"
        on_progress(Progress("cutting", done, len(cuts), note))


def _retired_names(records: Records, entries: Sequence[Entry]) -> Callable[[str], bool]:
    """Those of erased and dropped people. If a new person got one, `--erase` with it would hit them too."""
    listed = {id_of(entry.name) for entry in entries}
    dropped = {
        speaker_key(name) for clip, name in last_speakers(records.corpus).items() if clip not in listed
    }
    return lambda name: name in dropped or records.is_erased(speaker=name)


def _who_is_who(
    ours: list[Appearance],
    others: dict[Path, list[Appearance]],
    embeddings: Embeddings,
    threshold: float,
    is_retired: Callable[[str], bool],
) -> Identities:
    own, *theirs = ((clips, embeddings.of([one.key for one in clips])) for clips in (ours, *others.values()))
    return identities(own, dict(zip(others, theirs, strict=True)), threshold, is_retired)


def _publish(
    out: Path,
    job: PreparationJob,
    found: Identities,
    left_out: list[LeftOut],
    workers: Workers,
    on_progress: OnProgress,
) -> PreparationReport:
    records = Records(out).all()
    # Read again, for what was corrected while this ran.
    corrected = read_entries(out, records)
    entries = [replace(one, speaker=one.speaker or found.speakers.get(one.name, "")) for one in corrected]
    if not any(record.clips for record in records):
        raise _nothing_usable(job, write_left_out(out, left_out, records))
    if found.speakers:
        write_table(out / LOOKALIKES[0], LOOKALIKES[1], found.lookalikes)
    if job.against:
        rows = (
            (one.speaker, str(one.corpus), one.known_there_as, round(one.distance, 3)) for one in found.shared
        )
        write_table(out / SHARED[0], SHARED[1], rows)
    new = sorted({one.speaker for one in entries} - {one.speaker for one in corrected})
    if new and (out / ERASED).is_dir():
        note = (
            f"new speakers: {', '.join(new)}. No erased face is kept to compare with, so check who they are."
        )
        on_progress(Progress("drawing contact sheets", 0, len(new), note))
    return publish(out, entries, workers, left_out, found.shared, job.held_out, on_progress)


def _nothing_usable(job: PreparationJob, left_out: Sequence[LeftOut]) -> LabelError:
    return LabelError(
        f"{job.videos}: no recording gives a clip." + "".join(f"\n  {one}" for one in left_out[:10])
    )

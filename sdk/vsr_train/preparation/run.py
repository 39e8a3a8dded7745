"""Builds a corpus from a tree of recordings, or brings one up to date."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from filelock import FileLock, Timeout

from vsr_runtime import extras
from vsr_runtime.errors import BackboneError, LabelError, OutputError, VideoError
from vsr_runtime.formats.atomic import check_folder_target, write_file
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip, LeftOut
from vsr_runtime.text.splits import SPLITS_FILE
from vsr_train.data.transcribe.heard_file import source_of
from vsr_train.data.transcribe.sound import has_sound
from vsr_train.data.transcribe.whisper import Whisper
from vsr_train.hardware import explaining_out_of_memory
from vsr_train.preparation.clustering import THRESHOLD
from vsr_train.preparation.cutting import Cut, listen, look, write
from vsr_train.preparation.embeddings import Embeddings
from vsr_train.preparation.face_network import WHERE_TO_GET, FaceNetwork
from vsr_train.preparation.held_out import FEWEST_CLIPS, Division, divide, read_division, write_division
from vsr_train.preparation.recordings import find_recordings, key_of
from vsr_train.preparation.records import RECORDS, Records
from vsr_train.preparation.speaker_sheets import update_sheets
from vsr_train.preparation.speakers import (
    Appearance,
    Identities,
    SharedSpeaker,
    identities,
    worth_embedding,
)
from vsr_train.preparation.summary import SUMMARY_FILE, Table, summary_page, summary_tables
from vsr_train.preparation.tables import Entry, read_entries, write_entries, write_table
from vsr_train.preparation.workers import Workers, started_workers
from vsr_train.training.process_group import ProcessGroup, joined_process_group

LEFT_OUT_FILE, SHARED_FILE = "left_out.csv", "shared_speakers.csv"
_NEEDS_WHISPER = "it has no text. To take one from its sound, add --transcribe, which downloads Whisper."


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


@dataclass(frozen=True)
class PreparationReport:
    entries: list[Entry]
    tables: list[Table]
    shared: list[SharedSpeaker]
    left_out: list[LeftOut]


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
        cuts = _still_to_cut(recordings, job, records, left_out)
        # Faults in the user's corrections and options show now, and not after hours of work.
        entries = read_entries(out, records.all())
        read_division(out / SPLITS_FILE)
        _check(job, cuts, entries, left_out)
        with _alone_in(out, processes):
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
            found = _who_is_who(ours, others, embeddings, job.threshold) if ours else Identities()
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
) -> list[Cut]:
    """The largest first, so that cores and machines finish together."""
    cuts, firsts = [], dict[str, Path]()
    for recording in sorted(recordings, key=lambda one: not one.words):  # of copies, one with a text wins
        path = recording.path
        try:
            key = key_of(path)
            if firsts.setdefault(key, path) != path:
                raise VideoError(f"it is a copy of {firsts[key]}.")
            record = records.find(key)
            if record is not None and recording.text in ("", record.label):
                continue
            if not recording.words and has_sound(path) and job.whisper is None:
                raise VideoError(_NEEDS_WHISPER)
            name = path.relative_to(job.videos).as_posix().encode(errors="backslashreplace").decode()
            cuts.append(Cut(key, recording, name))
        except VideoError as error:
            left_out.append(LeftOut.because(path, error))
        except OSError as error:
            left_out.append(LeftOut(str(path), f"cannot open the file ({error.strerror}). Check the path."))
    return sorted(cuts, key=lambda cut: -cut.recording.path.stat().st_size)


def _check(
    job: PreparationJob, cuts: Sequence[Cut], entries: Sequence[Entry], left_out: Sequence[LeftOut]
) -> None:
    unheard = any(problem.reason == _NEEDS_WHISPER for problem in left_out)
    nameless = not all([one.speaker for one in entries] + [cut.recording.speaker for cut in cuts])
    if job.face_model is None and (nameless or job.against or (unheard and not cuts and not entries)):
        raise BackboneError(f"telling speakers apart needs dlib's face network. {WHERE_TO_GET}")
    if job.whisper and not all(cut.recording.words for cut in cuts):
        extras.require("transcribe", "Labelling from the sound")
    if not cuts and not entries and left_out:
        raise _nothing_usable(job, left_out)


@contextmanager
def _alone_in(out: Path, processes: ProcessGroup) -> Iterator[None]:
    with ExitStack() as held:
        try:
            (out / RECORDS).mkdir(parents=True, exist_ok=True)
            if processes.leads:
                held.enter_context(FileLock(out / RECORDS / "lock", timeout=0))
        except Timeout as error:
            raise OutputError(f"{out}: another run is preparing this corpus. Wait until it ends.") from error
        except OSError as error:
            raise OutputError(f"{out}: cannot write ({error.strerror}). Choose another place.") from error
        yield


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


def _who_is_who(
    ours: list[Appearance], others: dict[Path, list[Appearance]], embeddings: Embeddings, threshold: float
) -> Identities:
    own, *theirs = ((clips, embeddings.of([one.key for one in clips])) for clips in (ours, *others.values()))
    return identities(own, dict(zip(others, theirs, strict=True)), threshold)


def _publish(
    out: Path,
    job: PreparationJob,
    found: Identities,
    left_out: list[LeftOut],
    workers: Workers,
    on_progress: OnProgress,
) -> PreparationReport:
    records = Records(out).all()
    left_out = left_out + [LeftOut(one.recording, reason) for one in records for reason in one.left_out]
    write_table(out / LEFT_OUT_FILE, ("recording", "reason"), ((one.file, one.reason) for one in left_out))
    # Read again, for what was corrected while this ran.
    entries = [
        replace(one, speaker=one.speaker or found.speakers.get(one.name, ""))
        for one in read_entries(out, records)
    ]
    if not entries:
        raise _nothing_usable(job, left_out)
    earlier, shared = read_division(out / SPLITS_FILE), found.shared
    labelled = [entry for entry in entries if entry.words]
    division = divide(labelled, earlier, job.held_out, {one.speaker for one in shared})
    # First, so that after a kill no clips stand without the splits that keep some out of training.
    write_division(out / SPLITS_FILE, labelled, division)
    write_entries(out, entries, records)
    if found.speakers:
        write_table(out / "lookalikes.csv", ("speaker", "looks_like", "distance"), found.lookalikes)
    if job.against:
        rows = ((one.speaker, str(one.corpus), one.known_there_as, round(one.distance, 3)) for one in shared)
        write_table(out / SHARED_FILE, ("speaker", "corpus", "known_there_as", "distance"), rows)
    for note in _notes_on(division, earlier, job.held_out):
        on_progress(Progress("drawing contact sheets", 0, len(division.of_speaker), note))
    tables = summary_tables(labelled, division, shared)
    write_file(
        out / SUMMARY_FILE, summary_page(tables, entries, update_sheets(out, entries, workers, on_progress))
    )
    return PreparationReport(entries, tables, shared, left_out)


def _nothing_usable(job: PreparationJob, left_out: Sequence[LeftOut]) -> LabelError:
    return LabelError(
        f"{job.videos}: no recording gives a clip." + "".join(f"\n  {one}" for one in left_out[:10])
    )


def _notes_on(division: Division, earlier: Division, wanted: int | None) -> Iterator[str]:
    for name in sorted(earlier.of_speaker.keys() - division.of_speaker.keys()):
        yield f"dropped {name!r} from {SPLITS_FILE}: no clip with a text has this speaker."
    held = sum(split == "test" for split in division.of_speaker.values())
    if held < (1 if wanted is None else wanted):
        yield (
            f"speakers held out: {held}. Each needs {FEWEST_CLIPS} clips with a text, and must not be in an "
            "--against corpus. --held-out sets how many."
        )

"""One recording's way into the corpus. Workers look and write, and the process that holds Whisper listens."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import av

from vsr_runtime.arrays import Floats
from vsr_runtime.errors import NoFaceError, UnreadableMouthError, VideoError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.limits import FPS, MAX_FRAMES, MAX_VIDEO_SECONDS
from vsr_runtime.text.captions import LONGEST_SECONDS
from vsr_runtime.text.labels import LabelledClip
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.mouth_check import CROPPED_ADVICE
from vsr_runtime.vision.video import Span, open_media, video_stream
from vsr_train.data.footage import read_footage
from vsr_train.data.transcribe.sound import between, has_sound, read_sound, split_at_pauses
from vsr_train.data.transcribe.word_alignment import unexplained_share
from vsr_train.preparation.clip_files import encoded_segments
from vsr_train.preparation.recordings import label_of
from vsr_train.preparation.records import ClipRecord, Record, Records
from vsr_train.preparation.segments import (
    Segment,
    Utterance,
    between_cues,
    between_pauses,
    between_rests,
    lips_move_during,
    outruns,
    segments_of,
)
from vsr_train.preparation.shots import FaceTrack, face_tracks

if TYPE_CHECKING:  # workers load no torch
    from vsr_train.data.transcribe.whisper import Heard

GIVEN, SUBTITLES, NO_TEXT = "given", "subtitles", "no text"
# Whisper may skip a whole sentence, and be sure of the rest.
_MOST_UNEXPLAINED = 0.35
_UNUSABLE = (NoFaceError, UnreadableMouthError, VideoError)
_NEEDS_FACES = "Video that is already cropped to the mouth goes straight to `vsr-sdk train --cropped`."


@dataclass(frozen=True)
class Cut:
    """A recording, and what is known of it so far."""

    key: str
    recording: LabelledClip
    name: str
    """Its path under the user's folder."""
    whole: float = 0.0
    """Its seconds, if it is a clip as it is."""
    seconds: float = math.inf
    """Its length, if it is cut by times that the user gave."""
    tracks: list[FaceTrack] = field(default_factory=list)
    speech: list[Span] = field(default_factory=list)
    utterances: list[Utterance] = field(default_factory=list)
    source: str = GIVEN
    problem: str = ""


def look(cut: Cut) -> Cut:
    clip, times = cut.recording, cut.recording.word_times
    try:
        if clip.words and not clip.cues and not (times and times[-1][1] > LONGEST_SECONDS):
            footage = read_footage(clip.path, CropSpec(), FrameOptions())
            return replace(cut, whole=footage.start + len(footage) / FPS)
        cut = replace(cut, tracks=face_tracks(clip.path))
        if times or clip.cues:
            cut = replace(cut, seconds=_seconds_of(clip.path))
        if times:
            return replace(cut, utterances=list(between_pauses(clip.text, times)))
        if clip.cues:
            utterances = list(between_cues(clip.cues, cut.seconds))
            return replace(cut, utterances=utterances, source=SUBTITLES)
        sound = _sound_of(clip.path)
        edges = [tick / FPS for track in cut.tracks for tick in (track.start, track.end)]
        if sound is not None and (speech := split_at_pauses(sound, edges)):
            return replace(cut, speech=speech)
        return replace(cut, utterances=list(between_rests(cut.tracks, "there is no speech to hear")))
    except _UNUSABLE as error:
        return _failed(cut, error)


def listen(cut: Cut, hear: Callable[[Floats], "Heard"], source: str) -> Cut:
    """Whisper hears whole stretches between pauses, even where a shot changes within one."""
    if not cut.speech:
        return cut
    try:
        sound, utterances = read_sound(cut.recording.path, MAX_VIDEO_SECONDS), []
    except VideoError as error:
        return _failed(cut, error)
    for span in cut.speech:
        if not lips_move_during(span, cut.tracks):
            utterances.append(Utterance(span))
            continue
        heard = hear(own := between(sound, span))
        times = heard.word_times and _shifted(heard.word_times, span[0])
        skips = heard.word_times and unexplained_share(own, heard.word_times) > _MOST_UNEXPLAINED
        doubt = heard.doubt or ("the text leaves out some of the sound" if skips else "")
        utterances.append(Utterance(span, heard.text, times, doubt))
    return replace(cut, utterances=utterances, source=source)


def write(cut: Cut, corpus: Path) -> Record:
    clip, label = cut.recording, label_of(cut.recording)
    # A new label makes new clips, which no correction of the old ones may reach.
    stem = f"clips/{cut.key[:2]}/{sha256_of((cut.key + label).encode())[:16]}"
    clips, left_out = [], [cut.problem] if cut.problem else []
    if cut.whole:
        name = stem + clip.path.suffix.lower()
        write_file(corpus / name, clip.path)
        said = {"text": clip.text, "speaker": clip.speaker, "word_times": clip.word_times}
        clips.append(
            ClipRecord.model_validate({"name": name, "start": 0, "end": cut.whole, "source": GIVEN, **said})
        )
    elif not cut.problem:
        try:
            segments = list(_segments(cut, left_out))
            files = encoded_segments(clip.path, segments, _sound_of(clip.path) if segments else None)
            for segment, data in zip(segments, files, strict=True):
                clips.append(_record_of(segment, f"{stem}-{len(clips) + 1:04}.mp4", cut))
                write_file(corpus / clips[-1].name, data)
        except VideoError as error:
            left_out.append(str(error))
    if not clips and not left_out:
        left_out.append("the mouth does not move.")
    record = Record(recording=cut.name, label=label, speaker=clip.speaker, clips=clips, left_out=left_out)
    Records(corpus).keep(cut.key, record)
    return record


def _segments(cut: Cut, left_out: list[str]) -> Iterator[Segment]:
    reached = 0
    for utterance in cut.utterances:
        segments = list(segments_of(utterance, cut.tracks))
        where = "from {:.1f} s to {:.1f} s".format(*utterance.span)
        if outruns(utterance, cut.seconds):
            times = "subtitles" if cut.source == SUBTITLES else "word times"
            left_out.append(f"{where}, the {times} outrun the video, which ends at {cut.seconds:.1f} s.")
        elif not segments:
            left_out.append(f"{where}, no readable face says the speech.")
        for segment in segments:
            if segment.end - segment.first > MAX_FRAMES:
                left_out.append(f"{where}, one subtitle lasts over {MAX_FRAMES // FPS} s. Split it.")
            elif segment.end > reached:  # given word times may overlap
                yield replace(segment, first=max(segment.first, reached))
                reached = segment.end


def _record_of(segment: Segment, name: str, cut: Cut) -> ClipRecord:
    said, start, source = segment.said, segment.first / FPS, cut.source
    if said.doubt:
        source = f"{NO_TEXT}: {said.doubt}" + (f' ({source}: "{said.text}")' if said.text else "")
    return ClipRecord(
        name=name,
        start=start,
        end=segment.end / FPS,
        text="" if said.doubt else said.text,
        source=source,
        speaker=cut.recording.speaker,
        word_times=None if said.timed_by_cue else said.word_times and _shifted(said.word_times, -start),
    )


def _shifted(times: tuple[Span, ...], seconds: float) -> tuple[Span, ...]:
    return tuple((round(max(start + seconds, 0), 3), round(end + seconds, 3)) for start, end in times)


def _seconds_of(video: Path) -> float:
    with open_media(video) as container:
        stream = video_stream(container)
        own = float((stream.duration or 0) * (stream.time_base or 0))
        return own or (container.duration or math.inf) / av.time_base


def _sound_of(video: Path) -> Floats | None:
    return read_sound(video, MAX_VIDEO_SECONDS) if has_sound(video) else None


def _failed(cut: Cut, error: Exception) -> Cut:
    reason = str(error).removeprefix(f"{cut.recording.path}: ")
    return replace(cut, problem=reason.replace(CROPPED_ADVICE, _NEEDS_FACES))

from itertools import pairwise

import cv2
import numpy as np
import pytest

from helpers import SHARED, cli, needs_real_video, rows_of
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.evaluation.folder import evaluate
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.frames import FrameOptions, timed_frames
from vsr_runtime.vision.video import read_video
from vsr_sdk import Endpointing, NoFaceError, Recognizer, Stream, VideoError, extract_lips

pytestmark = needs_real_video
GRID, AWKWARD = SHARED / "grid", SHARED / "awkward"
REPORTED, SAID = AWKWARD / "reported", "lay white at z two please"


@pytest.mark.parametrize("path", sorted((AWKWARD / "same").glob("*")), ids=lambda path: path.name)
def test_a_clip_reads_the_same_however_it_was_saved(reader, path):
    assert reader.read(path).text == SAID


@pytest.mark.parametrize("name", ["still-face.mp4", "one-frame.mp4"])
def test_a_mouth_that_never_moves_gives_an_empty_transcript(name):
    assert cli("read", AWKWARD / "bad" / name).stdout == "\n"


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("no-face.mp4", NoFaceError, "no face"),
        ("empty.mp4", VideoError, "is empty"),
        ("text.mp4", VideoError, "not a video"),
        ("cut-short.mp4", VideoError, "cut short"),
        ("audio-only.mp4", VideoError, "only audio"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(reader, name, error, cause):
    with pytest.raises(error, match=f"{name}: .*{cause}"):
        reader.read(AWKWARD / "bad" / name)


def test_a_known_speaker_is_read_well(reader):
    result = evaluate({"grid-tiny-1": Recognizer("grid-tiny-1"), "default": reader}, GRID / "seen")
    assert result.scores["grid-tiny-1"].wer.rate <= 0.05 and not result.unreadable
    # The default was trained for strangers, and misreads more of this man's letters.
    assert result.scores["default"].wer.rate <= 0.07 and result.scores["default"].errors_by_position[:2] == (
        0,
        0,
    )


def test_opencvs_bgr_frames_at_30_fps_need_no_options(reader):
    rows = rows_of(GRID / "seen")[:15]
    videos = (np.stack(list(read_video(GRID / "seen" / name))) for name, _ in rows)
    hypotheses = [reader.read(video[np.arange(90) * 5 // 6, :, :, ::-1]).text.split() for video in videos]
    assert score([text.split() for _, text in rows], hypotheses).wer.rate <= 0.1


def test_the_corpuss_own_files_are_labelled_and_timed_as_it_says(reader):
    for clip in read_labels(GRID / "original")[0]:
        words = reader.read(clip.path).words
        assert [word.word for word in words][:2] == list(clip.words[:2])
        for word, (start, end) in zip(words, clip.word_times, strict=True):
            assert start - 0.08 <= (word.start + word.end) / 2 <= end + 0.08


@pytest.mark.parametrize(
    "arguments",
    [
        ["cover-first.mkv"],
        ["resolution-change.ts"],
        ["wrong-header-rate.mp4", "--fps", 15],
        ["punch-in.mp4"],
        ["lamp-banding.mp4"],
        ["pulsed-light.mp4"],
    ],
)
def test_a_reported_kind_of_file_gives_its_sentence(arguments):
    assert cli("read", REPORTED / arguments[0], *arguments[1:]).stdout == f"{SAID}\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("repeated-5fps.mp4", "about 5 new pictures a second"),
        ("repeated-5fps-noisy.mp4", "about 5 new pictures a second"),
        ("repeated-7fps.mp4", "about 8 new pictures a second"),
        ("mouth-96.mp4", "--cropped"),
    ],
)
def test_a_reported_kind_of_file_is_refused_with_its_cause(name, cause):
    assert cause in cli("read", REPORTED / name, status=1).stderr


@pytest.fixture(scope="module")
def first_clips(reader):
    """The first six, as they come: each one's frames, and what is read from them."""
    videos = [list(read_video(GRID / "seen" / name)) for name, _ in rows_of(GRID / "seen")[:6]]
    return [(video, reader.read(video)) for video in videos]


def gist(text):
    """Without the letter, which clean clips lose too."""
    return text.split()[:3] + text.split()[4:]


def finals_of(updates):
    return [gist(update.text) for update in updates if update.final]


def around_the_words(video, said, margin):
    return video[max(round(25 * said.words[0].start) - margin, 0) : round(25 * said.words[-1].end) + margin]


def test_real_video_has_its_own_frame_rate(first_clips):
    for video, _ in first_clips[:2]:
        stream = Stream()
        stream.record()
        assert not list(stream.over(timed_frames(video, FrameOptions())))
        assert stream.segments()[0].speech.picture.fps > 23


def test_the_crop_keeps_its_size_across_a_cut_to_a_closer_shot(first_clips):
    for video, _ in first_clips:
        closer = [cv2.resize(frame[100:260, 72:272], (360, 288)) for frame in video[37:43]]
        cut, uncut = extract_lips([*video[31:37], *closer]), extract_lips(video[31:43])
        assert np.abs(np.float32(cut.crops) - uncut.crops).mean(axis=(1, 2)).max() < 10


def test_an_edited_video_gives_every_sentence_and_no_event(reader, first_clips):
    result = reader.read(REPORTED / "still-rests.mp4")
    assert finals_of(result.utterances) == [gist(said.text) for _, said in first_clips] and not result.events


def test_dropped_frames_and_another_rate_change_nothing(reader, first_clips):
    times = np.delete(np.arange(88) / 30, np.s_[::7])
    for video, said in first_clips[:3]:
        filmed = (video[round(25 * time)] for time in times)
        assert finals_of(reader.stream(filmed, timestamps=times, partials=False)) == [gist(said.text)]


def test_unbroken_speech_longer_than_the_window_is_read_sentence_by_sentence(reader, first_clips):
    video = [frame for clip in first_clips for frame in around_the_words(*clip, margin=1)]
    result = reader.with_options(endpointing=Endpointing(longest=6)).read(video)
    assert len(video) > 6 * 25 and finals_of(result.utterances) == [
        gist(said.text) for _, said in first_clips
    ]


def test_a_final_does_not_wait_for_the_end_of_a_sentence_that_follows_closely(reader, first_clips):
    video = [frame for clip in first_clips for frame in around_the_words(*clip, margin=7)]
    stream = reader.start_stream(partials=False)
    given = [(tick / 25, one) for tick, frame in enumerate(video) for one in stream.push(frame, tick / 25)]
    assert finals_of(one for _, one in given)[:5] == [gist(said.text) for _, said in first_clips[:5]]
    assert all(time < (later.start + later.end) / 2 for (time, _), (_, later) in pairwise(given))


def test_another_person_in_the_speakers_very_place_is_an_event(reader):
    one, other = (list(read_video(min((GRID / name).rglob("*.mp4")))) for name in ("seen", "s4"))
    updates = list(reader.stream([*one[:35], *other[35:]], partials=False))
    assert "face changed" in [update.kind for update in updates] and not any(
        update.text for update in updates
    )


@pytest.mark.parametrize("name", ["commands/j4/other/001.mp4", "grid/train/s1_sran9s.mp4"])
def test_jerky_video_and_decoding_noise_at_the_start_are_not_refused(name):
    assert len(extract_lips(SHARED / name)) > 60


def test_a_wrong_frame_rate_gives_no_wrong_words_and_a_beard_is_no_cover(reader):
    assert reader.read(REPORTED / "wrong-header-rate.mp4").text in ("", SAID)
    result = reader.read(REPORTED / "beard.mp4")
    assert (result.text, result.events) == ("", ()) and result.alternatives


def test_a_call_names_the_region_of_the_face_that_speaks():
    result = cli("read", REPORTED / "two-tiles.mp4")
    region = result.stderr.partition("--region ")[2].split()[0]
    assert result.stdout == "\n" and "second face" in result.stderr
    assert cli("read", REPORTED / "two-tiles.mp4", "--region", region).stdout == f"{SAID}\n"


@pytest.mark.parametrize("folder", ["labels-lrs", "labels-timed"])
def test_reported_labels_count_no_errors(reader, folder):
    assert evaluate({"base": reader}, REPORTED / folder).scores["base"].wer.errors == 0

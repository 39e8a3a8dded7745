import numpy as np
import pytest

from helpers import SHARED, cli, needs_real_video, rows_of
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.evaluation.folder import evaluate
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_sdk import NoFaceError, Recognizer, VideoError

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
    "arguments", [["cover-first.mkv"], ["resolution-change.ts"], ["wrong-header-rate.mp4", "--fps", 15]]
)
def test_a_reported_kind_of_file_gives_its_sentence(arguments):
    assert cli("read", REPORTED / arguments[0], *arguments[1:]).stdout == f"{SAID}\n"


@pytest.mark.parametrize(
    ("name", "cause"), [("repeated-5fps.mp4", "about 5 new pictures a second"), ("mouth-96.mp4", "--cropped")]
)
def test_a_reported_kind_of_file_is_refused_with_its_cause(name, cause):
    assert cause in cli("read", REPORTED / name, status=1).stderr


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

import csv
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from huggingface_hub.utils import filter_repo_objects
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import GRID_GRAMMAR, SHARED, needs_real_video, write_video
from vsr_runtime.decoding.prefix import ScoredTokens
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import labelled
from vsr_runtime.vision.video import read_video
from vsr_sdk import LabelError
from vsr_train.data.transcribe import labelling
from vsr_train.data.transcribe.sound import RATE, read_sound, split_at_pauses
from vsr_train.data.transcribe.whisper import Heard, Whisper
from vsr_train.data.transcribe.word_alignment import unexplained_share
from vsr_train.data.word_times import add_word_times


def humming(spans, seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    loud = sum((times >= start) & (times < end) for start, end in spans)
    return np.float32(
        0.3 * np.sin(1500 * times) * loud + np.random.default_rng(0).normal(0, 0.002, len(times))
    )


def recording(path, spans, seconds, sound_starts=0.0):
    """Each picture's brightness counts its second."""
    with av.open(str(path), "w") as container:
        video, audio = (
            container.add_stream("libx264", 25, {"preset": "ultrafast"}),
            container.add_stream("flac", RATE, layout="mono"),
        )
        video.codec_context.width = video.codec_context.height = 32
        for index in range(25 * seconds):
            picture = np.full((32, 32, 3), 3 * (index // 25), np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        samples = np.int16(32000 * humming(spans, seconds)[None, round(sound_starts * RATE) :])
        frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), round(sound_starts * RATE)
        container.mux([*audio.encode(frame), *audio.encode(), *video.encode()])
    return path


@settings(max_examples=25)
@given(st.lists(st.tuples(st.floats(0.7, 3), st.floats(0.4, 5)), min_size=1, max_size=5))
def test_each_stretch_of_speech_gets_one_span_of_its_own(pauses_and_speech):
    bounds = np.cumsum(pauses_and_speech)
    spoken, spans = (
        bounds.reshape(-1, 2),
        np.array(split_at_pauses(humming(bounds.reshape(-1, 2), bounds[-1] + 2))),
    )
    assert spans.shape == spoken.shape and (np.diff(spans.ravel()) >= 0).all()
    assert (np.abs((spoken - spans) * [1, -1] - 0.4) < 0.15).all()


def test_unbroken_speech_is_cut_at_its_quietest_and_silence_gives_nothing():
    spans = split_at_pauses(humming([(2, 10), (10.3, 19), (19.3, 28)], 32))
    assert [round(end) for _, end in spans[:-1]] == [10, 19]
    assert split_at_pauses(humming([], 3)) == split_at_pauses(np.zeros(RATE, np.float32)) == []


def test_a_short_pause_ends_a_stretch_only_at_a_cut_in_the_picture():
    sound = humming([(1, 2), (2.3, 3.3)], 5)
    assert [len(split_at_pauses(sound, cuts)) for cuts in ([], [1.5], [2.1])] == [1, 1, 2]
    assert unexplained_share(sound, [(1, 2)]) == pytest.approx(0.5, abs=0.02)


def test_sound_and_pictures_of_a_long_recording_keep_together(tmp_path):
    video = recording(tmp_path / "talk.mkv", [(3, 5), (66, 68)], 70, sound_starts=1.0)
    spans = split_at_pauses(read_sound(video, 100))
    assert np.array(spans) == pytest.approx(np.array([(2.5, 5.5), (65.5, 68.5)]), abs=0.05)
    seconds = [round(picture.mean() / 3) for picture in read_video(video, (66, 68))]
    assert seconds == [66] * 25 + [67] * 25


@pytest.fixture
def label(tmp_path, monkeypatch):
    """Labels a folder, with a model that hears what it is told to."""

    def run(*heard):
        texts = iter(heard)

        class Scripted:
            def __init__(self, *_):
                self.hear = lambda sound: next(texts)

        monkeypatch.setattr(labelling, "Whisper", Scripted)
        return labelling.with_heard_labels(tmp_path, None, "some/model", None, 100, lambda _: None)

    return run


def test_heard_labels_are_saved_as_the_models_and_uncertain_ones_wait_for_the_user(tmp_path, label):
    recording(tmp_path / "=talk.mkv", [(1, 2), (4, 5)], 6)
    recording(tmp_path / "own.mkv", [(1, 2)], 3)
    (tmp_path / "own.txt").write_text("my own label")
    write_video(tmp_path / "mute.mp4", np.zeros((3, 32, 32, 3), np.uint8))
    clips, left_out = label(Heard("hello there", 0.9), Heard("=cmd", 0.2, "Whisper is unsure"))
    assert [(c.text, c.span, c.model_labelled) for c in clips] == [
        ("my own label", None, False),
        ("hello there", (0.5, 2.5), True),
    ]
    assert ["no sound" in left_out[0].reason, "transcribed.csv, line 3" in left_out[1].reason] == [True, True]
    with (tmp_path / "transcribed.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    assert "model-labelled by some/model" in rows[1] and not any(
        cell[:1] == "=" for row in rows for cell in row
    )

    rows[2][3] = "Good night!"
    corrected = "Labels\n\n" + "\r\n".join(";".join(row).replace(".5", ",5") for row in rows).replace(
        "text", "Text"
    )
    (tmp_path / "transcribed.csv").write_text(corrected, newline="")
    assert [(clip.words, clip.span) for clip in label()[0][1:]] == [
        (("hello", "there"), (0.5, 2.5)),
        (("good", "night"), (3.5, 5.5)),
    ]


def test_a_retake_is_heard_anew_and_no_correction_is_overwritten(tmp_path, label):
    recording(tmp_path / "talk.mkv", [(1, 2)], 3)
    label(Heard("first take", 0.9))
    saved = (tmp_path / "transcribed.csv").read_bytes()
    recording(tmp_path / "talk.mkv", [(1, 3)], 4)
    assert [clip.text for clip in label(Heard("second take", 0.9))[0]] == ["second take"]
    assert (tmp_path / "transcribed.csv").read_bytes() == saved


def test_a_folder_that_is_no_whisper_model_is_refused(tmp_path):
    pytest.importorskip("transformers", reason="the transcribe extra needs Python 3.11")
    with pytest.raises(LabelError, match="no Whisper model"):
        Whisper(str(tmp_path), None)


@needs_real_video
def test_whisper_hears_real_speech_within_the_grammar_and_flags_the_rest():
    pytest.importorskip("transformers", reason="the transcribe extra needs Python 3.11")
    try:
        whisper = Whisper("openai/whisper-base", Grammar(GRID_GRAMMAR))
    except LabelError as error:
        if "Hugging Face did not give it" not in str(error):
            raise
        pytest.skip("openai/whisper-base cannot be downloaded")
    video = next((SHARED / "grid/s31/enroll").glob("*bbac5a*"))
    sound = read_sound(video, 10)
    heard = whisper.hear(sound)
    assert (heard.text, heard.doubt) == ("bin blue at c five again", "")
    (true,) = add_word_times([labelled(video, heard.text)], SHARED / "grid/word_times.csv")
    assert np.median(np.abs(np.subtract(heard.word_times, true.word_times))) < 0.1
    assert whisper.hear(sound[::-1].copy()).doubt


@pytest.mark.parametrize(
    ("written", "flagged"), [("In 1998.", True), ("Ask Dr. Lee", True), ("Take 2.", False)]
)
def test_what_can_be_said_in_several_ways_is_left_for_the_user_to_write(written, flagged):
    whisper = SimpleNamespace(_tokenizer=SimpleNamespace(written=lambda _: written))
    assert bool(Whisper._judged(whisper, ScoredTokens((1,), -0.1)).doubt) == flagged


@pytest.mark.parametrize(
    "weights",
    [
        ["model.safetensors"],
        [
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
            "model.safetensors.index.json",
        ],
    ],
)
def test_only_one_copy_of_whispers_weights_is_downloaded(weights, monkeypatch):
    needed = ["config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json", *weights]
    unused = [
        "model.fp32-00001-of-00002.safetensors",
        "model.safetensors.index.fp32.json",
        "pytorch_model.bin",
    ]
    fetched = []

    def download(name, allow_patterns):
        fetched.extend(filter_repo_objects(needed + unused, allow_patterns=allow_patterns))
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    pytest.importorskip("transformers")
    with pytest.raises(LabelError, match="no network"):
        Whisper("openai/whisper-large-v3", None)
    assert fetched == needed

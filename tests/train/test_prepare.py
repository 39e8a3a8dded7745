import csv
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from filelock import FileLock

from helpers import CLIP, ENROLL, cli, labelled_folder, rows_of, write_video
from preparation_fixtures import FACE_MODEL, needs_face_model, table
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.labels import LabelledClip
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_runtime.vision.video import read_video
from vsr_train.data.corpus import Corpus
from vsr_train.data.footage import cached_footage
from vsr_train.data.transcribe.sound import RATE, read_sound, split_at_pauses
from vsr_train.data.transcribe.whisper import Heard
from vsr_train.preparation import embeddings, run
from vsr_train.preparation.clip_files import encode_video
from vsr_train.preparation.clustering import Groups
from vsr_train.preparation.run import PreparationJob, prepare_corpus
from vsr_train.study.speakers import speakers_held_out_of

pytestmark = needs_face_model
ROWS = rows_of(ENROLL)


def prepare(videos, out, *options, status=0):
    return cli("prepare", videos, "--out", out, "--workers", 1, *options, status=status)


def save_as_a_spreadsheet(path, rows):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [[name.title() for name in rows[0]], [], *(row.values() for row in rows)]
        )


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("clips/*/*")}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Seven clips of Ann and two of Bob, as two processes of torchrun prepare them."""
    root = tmp_path_factory.mktemp("prepared")
    labelled_folder(
        root / "raw", [(*row, "Ann" if index < 7 else "Bob") for index, row in enumerate(ROWS[:9])]
    )
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = ["-m", "vsr_sdk", "prepare", root / "raw", "--out", root / "corpus", "--workers=1"]
    result = subprocess.run([*launcher, *command], capture_output=True, text=True)
    assert result.stdout.count("Clips: 9 (9 given)") == 1, result.stderr
    return root


@pytest.fixture
def corpus(prepared, tmp_path):
    return shutil.copytree(prepared / "corpus", tmp_path / "corpus")


def test_train_and_study_take_the_corpus_with_its_own_splits(corpus):
    rows = table(corpus / "metadata.csv")
    assert list(rows[0]) == ["file_name", "text", "speaker", "source"]
    assert [row["text"] for row in rows] == [text for _, text in ROWS[:9]]
    splits, left_out = Corpus(corpus).read()
    assert {name: [clip.speaker for clip in clips] for name, clips in splits.items()} == {
        "train": ["Bob"] * 2,
        "enroll": ["Ann"] * 5,
        "validation": ["Ann"],
        "test": ["Ann"],
    }
    assert [(one.name, len(one.enroll)) for one in speakers_held_out_of(Corpus(corpus))] == [("Ann", 5)]
    assert not left_out and len(list(corpus.glob("speakers/*.jpg"))) == 2


def test_a_speaker_who_looks_like_a_formula_stays_text(prepared, corpus):
    rows = table(corpus / "metadata.csv")
    rows[0]["speaker"] = "=Ann"
    save_as_a_spreadsheet(corpus / "metadata.csv", rows)
    prepare(prepared / "raw", corpus)
    assert table(corpus / "metadata.csv")[0]["speaker"] == "'=Ann"


def test_corrections_hold_on_later_runs_and_stay_text(prepared, corpus):
    rows, before = table(corpus / "metadata.csv"), stamps(corpus)
    for row in rows[:7]:
        row["speaker"] = "<b>Änn"
    rows[0]["text"], rows[1]["text"], rows[7]["speaker"] = "-5 degrees", "", "BOB"
    save_as_a_spreadsheet(corpus / "metadata.csv", rows[:8][::-1])
    assert "dropped 'ann' from splits.csv" in prepare(prepared / "raw", corpus).stderr
    prepare(prepared / "raw", corpus)
    now, page = table(corpus / "metadata.csv"), (corpus / "summary.html").read_text("utf-8")
    assert [(row["text"], row["source"]) for row in now[:2]] == [
        ("minus five degrees", "corrected"),
        ("", "no text: it was removed"),
    ]
    assert [row["speaker"] for row in now] == ["<b>Änn"] * 7 + ["BOB"]
    assert [clip.speaker for clip in Corpus(corpus).read()[0]["train"]] == ["BOB"]
    assert "<b>" not in page and "&lt;b&gt;Änn" in page and stamps(corpus) == before
    assert [path.name in page for path in corpus.glob("speakers/*")] == [True, True]


def test_a_corrected_split_holds_and_a_mistyped_row_changes_nothing(prepared, corpus):
    splits = corpus / "splits.csv"
    splits.write_text(splits.read_text().replace("Ann,test", "ann,Training"))
    prepare(prepared / "raw", corpus)
    assert len(Corpus(corpus).read()[0]["train"]) == 9
    mistyped = (corpus / "metadata.csv").read_text() + "clips/nothing.mp4,hello,Ann,\n"
    (corpus / "metadata.csv").write_text(mistyped)
    assert "line 11: 'clips/nothing.mp4' is no clip" in prepare(prepared / "raw", corpus, status=1).stderr
    assert (corpus / "metadata.csv").read_text() == mistyped


def everything_in(corpus):
    files = [path for path in corpus.rglob("*") if path.is_file()]
    texts = (path.read_text("utf-8") for path in files if path.suffix not in (".mp4", ".jpg"))
    return " ".join([*(str(path.relative_to(corpus)) for path in files), *texts]).lower()


@pytest.mark.parametrize("dropped_first", [False, True])
def test_an_erased_person_leaves_nothing_behind_and_does_not_come_back(
    prepared, corpus, tmp_path, dropped_first
):
    rows, cache = table(corpus / "metadata.csv"), tmp_path / "cache"
    for row in rows[7:]:
        row["speaker"] = "Robert"
    save_as_a_spreadsheet(corpus / "metadata.csv", rows)
    prepare(prepared / "raw", corpus)
    if dropped_first:
        save_as_a_spreadsheet(corpus / "metadata.csv", rows[:7])
        assert "still on disk, with their records: 2 of Robert" in prepare(prepared / "raw", corpus).stdout
    (corpus / "lookalikes.csv").write_text("speaker,looks_like,distance\nAnn,Robert,0.5\n")
    write_file(tmp_path / "corpus.preparing/faces-1.npy", b"")
    cached_footage(LabelledClip(corpus / rows[8]["file_name"], "", ()), CropSpec(), cache)
    assert "no speaker 'rob'" in cli("prepare", "--out", corpus, "--erase", "Rob", status=1).stderr
    assert ": 2," in cli("prepare", "--out", corpus, "--erase", "robert", "--cache", cache).stdout
    assert not list(cache.iterdir()) and not (tmp_path / "corpus.preparing").exists()

    raw = shutil.copytree(prepared / "raw", tmp_path / "raw")
    shutil.copy(ENROLL / ROWS[9][0], raw)
    with (raw / "metadata.csv").open("a") as file:
        file.write(f"{ROWS[9][0]},{ROWS[9][1]},bob\n")
    result = prepare(raw, corpus)
    assert (
        "were erased: 3" in result.stderr and "Clips: 7" in result.stdout and "Dropped" not in result.stdout
    )
    traces = ["bob", "robert", *(one for row in ROWS[7:10] for one in row)]
    traces += [row["file_name"] for row in rows[7:]]
    assert [trace for trace in traces if trace.lower() in everything_in(corpus)] == []
    assert len(stamps(corpus)) == 7 and len(list(corpus.glob("speakers/*"))) == 1


@pytest.mark.parametrize("erasing", [["--erase", "speaker0001"], ["--erase-dropped"], []])
def test_the_name_of_an_erased_or_dropped_speaker_goes_to_nobody_else(tmp_path, monkeypatch, erasing):
    raw, out = tmp_path / "raw", tmp_path / "corpus"
    monkeypatch.setattr(run, "FaceNetwork", Mock())
    monkeypatch.setattr(embeddings.Embeddings, "make", Mock())
    monkeypatch.setattr(
        embeddings.Embeddings,
        "of",
        lambda _, keys: Groups.of_clips(
            np.zeros((len(keys), 1), np.float32), np.zeros(len(keys), np.float32)
        ),
    )

    def speakers_after_adding(name, text):
        shutil.copy(ENROLL / name, raw)
        (raw / name).with_suffix(".txt").write_text(text)
        prepare_corpus(PreparationJob(raw, FACE_MODEL, workers=1), out)
        return [row["speaker"] for row in table(out / "metadata.csv")]

    raw.mkdir()
    assert speakers_after_adding(*ROWS[0]) == ["speaker0001"]
    (out / "metadata.csv").write_text("file_name,text,speaker\n")
    if erasing:
        cli("prepare", "--out", out, *erasing)
    assert speakers_after_adding(*ROWS[1]) == ["speaker0002"]
    cli("prepare", "--out", out, "--erase", "speaker0001")
    assert len(stamps(out)) == len(table(out / "metadata.csv")) == 1


def test_dropping_everyone_and_erasing_them_leaves_no_face(prepared, corpus):
    (corpus / "metadata.csv").write_text("file_name,text,speaker\n")
    assert "7 of Ann" in prepare(prepared / "raw", corpus).stdout
    assert "records: 7 of Ann, such" in cli("prepare", "--out", corpus, "--erase", "Bob").stdout
    cli("prepare", "--out", corpus, "--erase-dropped")
    assert not any(trace in everything_in(corpus) for trace in (".mp4", ".jpg", ".json", "ann"))


def test_subtitles_cut_and_label_a_recording_and_one_of_its_people_can_be_erased(tmp_path):
    frames, raw, out = list(read_video(CLIP)), tmp_path / "raw", tmp_path / "corpus"
    length = len(frames) / 25
    raw.mkdir()
    write_video(raw / "talk.mp4", [*frames, *(frame[:, ::-1] // 2 + 40 for frame in frames)])
    (raw / "metadata.csv").write_text("file_name,text,speaker\ntalk.mp4,,Ann\n")
    (raw / "talk.en.vtt").write_text(
        "WEBVTT\n\n00:00.600 --> 00:02.000\nHello<00:01.200> there\n\n"
        f"00:{length + 0.2:06.3f} --> 00:30.000\n<v Eve>[sighs] Good night.\n"
    )
    prepare(raw, out)
    rows = table(out / "metadata.csv")
    assert [(row["text"], row["source"]) for row in rows] == [
        ("Hello there", "subtitles"),
        ("Good night.", "subtitles"),
    ]
    origins = [float(row[edge]) for row in table(out / "origins.csv") for edge in ("start", "end")]
    assert origins == pytest.approx([0.1, 2.5, length, 2 * length], abs=0.05)
    first, second = Corpus(out).read()[0]["train"]
    assert (
        np.ravel(first.word_times) == pytest.approx([0.5, 1.1, 1.1, 1.9], abs=0.05) and not second.word_times
    )

    rows[1]["speaker"] = "Eve"
    save_as_a_spreadsheet(out / "metadata.csv", rows)
    assert "were erased" not in prepare(raw, out, "--erase", "Eve").stderr
    (raw / "talk.en.vtt").write_text((raw / "talk.en.vtt").read_text().replace("Hello", "Hi"))
    assert "were erased: 1" in prepare(raw, out).stderr
    assert len(stamps(out)) == 1 and "night" not in everything_in(out) and "hello" in everything_in(out)


def test_subtitles_past_the_end_or_in_another_language_get_their_cause(tmp_path):
    raw, cues = tmp_path / "raw", "00:00.500 --> 00:02.000\nANN: Yes.\n\n01:00.000 --> 01:02.000\nBOB: Yes.\n"
    raw.mkdir()
    shutil.copy(CLIP, raw / "talk.mp4")
    (raw / "metadata.csv").write_text("file_name,text,speaker\ntalk.mp4,,Ann\n")
    for name in ("talk.vtt", "talk.es.vtt"):
        (raw / name).write_text(f"WEBVTT\n\n{cues}")
    prepare(raw, tmp_path / "corpus")
    assert [row["text"] for row in table(tmp_path / "corpus/metadata.csv")] == ["Yes."]
    language, late = (row["reason"] for row in table(tmp_path / "corpus/left_out.csv"))
    assert "in English" in language and "to 62.5 s, the subtitles outrun the video" in late


def test_a_stopped_run_resumes_and_keeps_no_embeddings(tmp_path):
    raw, out = labelled_folder(tmp_path / "raw", ROWS[:3]), tmp_path / "corpus"
    shutil.copy(raw / ROWS[0][0], raw / "copy.mp4")
    (raw / "broken.mp4").write_text("no video")

    def stop_in(stage):
        def stop(progress):
            if progress.stage == stage and progress.done:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            prepare_corpus(PreparationJob(raw, FACE_MODEL, workers=1), out, stop)
        return stamps(out)

    done = stop_in("cutting")
    stop_in("finding speakers")
    assert done and list(tmp_path.glob("corpus.preparing/*.npy"))
    raw = raw.rename(tmp_path / "moved")
    result = cli("prepare", raw, "--out", out, "--face-model", FACE_MODEL, "--workers", 2)
    assert "finding speakers" not in result.stderr and done.items() <= stamps(out).items()
    assert [row["speaker"] for row in table(out / "metadata.csv")] == ["speaker0001"] * 3
    broken, copy = sorted(table(out / "left_out.csv"), key=lambda row: row["recording"])
    assert "not a video" in broken["reason"] and "a copy of" in copy["reason"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "moved"]
    assert {path.suffix for path in out.rglob("*.*") if path.is_file()} == {
        ".csv",
        ".html",
        ".jpg",
        ".json",
        ".mp4",
    }


def test_a_long_recording_is_cut_heard_and_timed(tmp_path, monkeypatch):
    """Two sentences with a cut between them, and then a voice over a face that keeps still."""
    frames = list(read_video(CLIP))
    length, noise = (
        len(frames) / 25,
        np.random.default_rng(0).integers(0, 3, (50, *frames[0].shape), np.uint8),
    )
    other_camera = [frame[:, ::-1] // 2 + 40 for frame in frames]
    times = np.arange(round((2 * length + 2) * RATE)) / RATE
    loud = sum((times > start + 0.6) & (times < start + 1.7) for start in (0, length, 2 * length))
    (tmp_path / "raw").mkdir()
    pictures = [*frames, *other_camera, *(other_camera[-1] + noise)]
    (tmp_path / "raw/talk.mp4").write_bytes(encode_video(pictures, 0.3 * np.sin(1500 * times) * loud))
    arguments = (tmp_path / "raw", tmp_path / "corpus", "--face-model", FACE_MODEL)
    assert "add --transcribe" in prepare(*arguments, status=1).stderr

    spans = ((0.5, 1.0), (1.0, 1.6))
    heard = iter(
        [Heard("hello there", 0.9, "", spans), Heard("good knight", 0.2, "Whisper is unsure", spans)]
    )
    monkeypatch.setattr(run, "Whisper", lambda *_: type("Scripted", (), {"hear": lambda *_: next(heard)})())
    monkeypatch.setattr(run.extras, "require", lambda *_: None)
    prepare(*arguments, "--transcribe", "some/model")
    rows = table(tmp_path / "corpus/metadata.csv")
    assert [(row["text"], row["source"]) for row in rows] == [
        ("hello there", "model-labelled by some/model"),
        ("", 'no text: Whisper is unsure (model-labelled by some/model: "good knight")'),
    ]
    assert "no readable face says" in table(tmp_path / "corpus/left_out.csv")[0]["reason"]

    rows[1]["text"] = "Good night!"
    save_as_a_spreadsheet(tmp_path / "corpus/metadata.csv", rows)
    prepare(*arguments[:2])
    first, second = Corpus(tmp_path / "corpus").read()[0]["train"]
    assert second.words == ("good", "night") and np.array(second.word_times) == pytest.approx(
        np.array(spans), abs=0.05
    )
    assert len(extract_lips(first.path)) == pytest.approx(2.1 * 25, abs=1)
    assert split_at_pauses(read_sound(second.path, 10))[0] == pytest.approx((0, 2.1), abs=0.08)


def test_silent_video_is_cut_by_the_lips_and_waits_for_its_text(tmp_path):
    (tmp_path / "raw").mkdir()
    frames = list(read_video(CLIP))
    write_video(tmp_path / "raw/mute.mp4", [*frames, *np.zeros((20, *frames[0].shape), np.uint8), *frames])
    write_video(tmp_path / "raw/empty.mp4", np.full((5, 300, 300, 3), 128, np.uint8))
    result = prepare(tmp_path / "raw", tmp_path / "raw/corpus", "--face-model", FACE_MODEL)
    assert "Clips: 2 (2 no text)" in result.stdout and "empty.mp4: no face was found" in result.stdout


@pytest.mark.parametrize("step", ["torch.Tensor.to", "torch.nn.functional.conv2d"])
def test_a_full_gpu_is_named_as_the_face_network_loads_or_runs(prepared, corpus, monkeypatch, step):
    (corpus / "metadata.csv").write_text((corpus / "metadata.csv").read_text().replace("Bob", ""))
    monkeypatch.setattr(step, Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")))
    monkeypatch.setattr(embeddings, "chips_of", lambda _: np.zeros((1, 150, 150, 3), np.uint8))
    result = prepare(prepared / "raw", corpus, "--face-model", FACE_MODEL, status=1)
    assert "the GPU ran out of memory" in result.stderr


def test_what_is_missing_or_in_the_way_is_named_before_any_work(prepared, corpus, tmp_path):
    raw = labelled_folder(tmp_path / "raw", ROWS[:1])
    assert "github.com/davisking/dlib-models" in prepare(raw, tmp_path / "new", status=1).stderr
    assert "holds other files" in prepare(prepared / "raw", raw, status=1).stderr
    assert not (tmp_path / "new").exists()
    with FileLock(corpus / ".prepare/lock"):
        assert "another run" in prepare(prepared / "raw", corpus, status=1).stderr

"""`vsr-sdk record` behind its page: the script, the folder, the takes, enrolment and the server."""

import csv
import http.client
import json
import shutil
import signal
import subprocess
import sys
from collections import Counter
from urllib.parse import urlsplit

import av
import cv2
import numpy as np
import pytest

from browser import folder_of, frames_of, jpegs, serving, settled, studio_of
from helpers import CLIP, ENROLL, GRID_GRAMMAR, SAID, cli, rows_of, without_the_held_out_check
from vsr_runtime import extras
from vsr_runtime.errors import EnrolmentError, LabelError
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels
from vsr_sdk import Recognizer
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.sentences import covering
from vsr_sdk.recording.viewfinder import Viewfinder
from vsr_train.data.batches import AugmentationConfig
from vsr_train.enrolment import learner
from vsr_train.enrolment.tuning import TuningSettings

COMMANDS = DEMO_CLIPS / "commands"
NURSE = [COMMANDS / f"enroll/{number:02}.mp4" for number in (1, 2, 4, 3)]
WATER = [COMMANDS / f"enroll/{number:02}.mp4" for number in (6, 7, 8)]
BOTH = [*(("Nurse", clip) for clip in NURSE[:3]), *(("水", clip) for clip in WATER)]


def project_of(folder, phrases=(), sentences=()):
    project = Project(folder, sentences, 3, GRID_GRAMMAR)
    if phrases:
        project.follow_file(phrases)
    return project


def labels_in(folder):
    clips, left_out = read_labels(folder)
    assert not left_out
    return [(clip.text, clip.path.read_bytes()) for clip in clips]


def send(studio, frames, start=0):
    timed = [{"time": (start + at) / 25, "jpeg": jpeg} for at, jpeg in enumerate(jpegs(frames))]
    return studio.act("frames", frames=timed)


def between_rests(frames, before=16, after=50):
    return [*[frames[0]] * before, *frames, *[frames[-1]] * after]


def test_the_script_covers_each_choice_of_the_grammar_evenly():
    grammar = Grammar(GRID_GRAMMAR)
    script = [text.split() for text in covering(grammar, 30)]
    assert all(map(grammar.accepts, script)) and covering(grammar, 40)[:30] == list(map(" ".join, script))
    for said, choices in zip(zip(*script, strict=True), grammar.choices(script[0]), strict=True):
        assert np.ptp([said.count(word) for word in choices]) <= 1
    assert Counter(covering(Grammar("[please] [stop]"), 6)).keys() <= {"please", "stop", "please stop"}


def test_edits_of_the_phrase_file_and_on_the_page_both_survive_a_restart(tmp_path):
    project = project_of(tmp_path, ["Lights on", "stop", "lights  ON!", "cafe", "wait"], [SAID])
    project.add_phrase("Помогите")
    project.delete_phrase("wait")
    project.save_take("stop", CLIP)
    with pytest.raises(LabelError, match="already a phrase"):
        project.rename_phrase("cafe", "STOP")
    lines, _ = project_of(tmp_path, ["Lights on", "Stop!", "café", "wait"], [SAID]).lines()
    assert [line.text for line in lines] == ["Lights on", "Помогите", "Stop!", "café", ""]
    assert labels_in(tmp_path) == [("Stop!", CLIP.read_bytes())]


@pytest.mark.parametrize(("text", "cause"), [("# none", "no phrase"), ("a" * 501, "500 characters")])
def test_a_bad_phrase_file_is_named(tmp_path, text, cause):
    (tmp_path / "phrases.txt").write_text(text)
    refusal = cli("record", "--out", tmp_path / "clips", "--phrases", tmp_path / "phrases.txt", status=1)
    assert "phrases.txt" in refusal.stderr and cause in refusal.stderr


def test_only_a_named_take_is_replaced_and_every_edit_can_be_undone(tmp_path):
    first, second, third = (clip.read_bytes() for clip in NURSE[:3])
    project = project_of(tmp_path, ["Nurse", "Yes"])
    name = project.save_take("Nurse", NURSE[0]).name
    steps = [
        (lambda: project.save_take("Nurse", NURSE[1]), [("Nurse", first), ("Nurse", second)]),
        (lambda: project.save_take("Nurse", NURSE[2], name), [("Nurse", second), ("Nurse", third)]),
        (lambda: project.rename_phrase("Nurse", "Help"), [("Help", second), ("Help", third)]),
        (lambda: project.delete_take("take-002.mp4"), [("Help", third)]),
        (lambda: project.save_take("", CLIP), [("Help", third)]),
        (lambda: project.save_take("Yes", NURSE[0]), [("Help", third), ("Yes", first)]),
        (lambda: project.delete_phrase("Help"), [("Yes", first)]),
    ]
    earlier = []
    for edit, expected in steps:
        earlier.append((labels_in(tmp_path), project.lines()))
        edit()
        assert labels_in(tmp_path) == expected
    for before in reversed(earlier):
        project.undo()
        assert (labels_in(tmp_path), project.lines()) == before


def test_phrases_stay_text_in_a_spreadsheet(tmp_path):
    texts = ['Say "hi", Bob', "-5 degrees", "=SUM(A1)", "@home", "a;=1+1", "水をください"]
    folder_of(tmp_path, ((text, CLIP) for text in texts))
    assert [text for text, _ in labels_in(tmp_path)] == texts
    table = (tmp_path / "metadata.csv").read_text(encoding="utf-8")
    assert table.startswith("\ufeff") and '"a;=1+1"' in table
    assert not [row for row in csv.reader(table.splitlines()) if row[1][0] in "=+-@"]


def test_a_label_file_of_the_users_own_stays_as_it_is(tmp_path):
    table = "My clips\nText;File_Name;Mood\nstop;take-001.mp4;calm\ngo;take-002.webm;lost\n"
    (tmp_path / "metadata.csv").write_text(table)
    (tmp_path / "take-001.mp4").write_bytes(b"mine")
    project = project_of(tmp_path, ["stop", "wait"])
    project.save_take("wait", CLIP)
    project.rename_phrase("wait", "hold on")
    with pytest.raises(LabelError, match="your own label file"):
        project.rename_phrase("stop", "halt")
    assert (tmp_path / "metadata.csv").read_text() == table
    assert {clip.text: clip.path.read_bytes() for clip in read_labels(tmp_path)[0]} == {
        "stop": b"mine",
        "hold on": CLIP.read_bytes(),
    }


def test_a_deleted_clip_comes_back_with_its_own_text_file(tmp_path):
    shutil.copy(CLIP, tmp_path / "mine.mp4")
    (tmp_path / "mine.txt").write_text(text := "Text:  STOP\nConf:  4\n")
    project = project_of(tmp_path, ["stop"])
    project.delete_take("mine.mp4")
    assert (tmp_path / "removed/mine.txt").read_text() == text and not project.line("stop").takes
    project.undo()
    assert (tmp_path / "mine.txt").read_text() == text and project.line("stop").takes


def test_the_script_follows_what_is_on_disk(tmp_path):
    project = project_of(folder := tmp_path / "clips", ["Nurse"])
    gone, kept = (project.save_take("Nurse", clip) for clip in NURSE[:2])
    gone.path.unlink()
    assert project.line("Nurse").takes == (kept,) and gone.name not in (folder / "metadata.csv").read_text()
    shutil.rmtree(folder)
    assert project.line("Nurse").takes == ()
    project.save_take("Nurse", CLIP, replaces=kept.name)
    assert labels_in(folder) == [("Nurse", CLIP.read_bytes())]
    assert len(project_of(folder).line("Nurse").takes) == 1


def test_clips_outside_the_script_are_listed_and_can_join_it(tmp_path):
    folder_of(tmp_path, [(SAID, CLIP), ("Nurse", NURSE[0])])
    shutil.copy(NURSE[1], tmp_path / "mine.mp4")
    project = project_of(tmp_path, sentences=["bin blue at f two now"])
    strays = {take.name: take.text for take in project.lines()[1]}
    assert strays == {"take-001.mp4": SAID, "take-002.mp4": "Nurse", "mine.mp4": None}
    project.adopt(list(strays))
    project.relabel(["mine.mp4"], "Nurse")
    lines, strays = project.lines()
    assert [(line.kind, len(line.takes)) for line in lines[1:3]] == [("sentence", 1), ("phrase", 2)]
    assert not strays


def test_a_fragment_or_a_double_tap_is_refused_and_the_earlier_take_stays(reader, frames, tmp_path):
    with studio_of(reader, folder_of(tmp_path, [(SAID, CLIP)]), sentences=[SAID]) as studio:
        retake = {"text": SAID, "replaces": "take-001.mp4"}
        studio.act("record", **retake)
        assert "Say all of it" in send(studio, between_rests(frames[20:31]))["refused"]
        studio.act("record", **retake, hands_free=False)
        studio.act("stop")
        assert "did not move" in send(studio, [frames[0]] * 25)["refused"]
        studio.act("record", **retake)
        assert (
            "face is lost"
            in send(studio, [*between_rests(frames[:40], after=0), *[frames[0] * 0] * 25])["refused"]
        )
        assert labels_in(tmp_path) == [(SAID, CLIP.read_bytes())]


def test_a_take_holds_the_whole_sentence_even_if_the_press_comes_early(reader, frames, tmp_path):
    with studio_of(reader, tmp_path, sentences=[SAID]) as studio:
        studio.act("record", text=SAID, hands_free=False)
        assert send(studio, frames[:35])["phase"] == "recording"
        studio.act("stop")
        assert send(studio, [*frames[35:], *[frames[-1]] * 25], start=35)["saved"]
    assert len(frames_of(tmp_path / "take-001.mp4")) > len(frames) - 15


def test_a_take_far_longer_than_the_phrases_others_is_refused(reader, tmp_path):
    with studio_of(reader, folder_of(tmp_path, BOTH[:2]), ["Nurse"]) as studio:
        studio.act("record", text="Nurse")
        chatter = frames_of(NURSE[0])[8:24]
        assert "Say it once" in send(studio, between_rests((chatter + chatter[::-1]) * 3))["refused"]


def test_enrolment_waits_for_three_usable_takes_of_each_phrase(reader, tmp_path):
    (junk := tmp_path / "junk.mp4").write_bytes(b"junk")
    folder = folder_of(tmp_path / "clips", [*BOTH[:5], ("水", junk)])
    with studio_of(reader, folder, ["Nurse", "水"]) as studio:
        water = settled(studio)["lines"][1]
        assert water["done"] == 2 and "not a video" in water["takes"][2]["problem"]
        with pytest.raises(EnrolmentError, match="Record more of '水'"):
            studio.act("enrol")


def test_phrases_that_look_alike_are_named_at_once_and_give_no_prompt(reader, tmp_path):
    takes = [*(("Nurse", clip) for clip in NURSE[:3]), *(("Purse", clip) for clip in NURSE[1:])]
    with studio_of(reader, folder_of(tmp_path, takes), ["Nurse", "Purse"]) as studio:
        assert settled(studio)["alike"] == [("Nurse", "Purse")]
        studio.act("enrol")
        state = settled(studio)
    assert "no prompt was saved" in state["enrolment"]["error"] and not list(tmp_path.glob("*.npz"))


def as_a_browser_records(clip, path):
    """Safari's recorder writes MP4 in fragments, and Chromium's WebM, neither with an index."""
    codec, options = {
        ".mp4": ("libx264", {"movflags": "frag_keyframe+empty_moov+default_base_moof"}),
        ".webm": ("libvpx", {"live": "1"}),
    }[path.suffix]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            codec, 25, {"preset": "ultrafast", "cpu-used": "8", "b": "2M", "deadline": "realtime"}
        )
        stream.codec_context.thread_count = 1
        stream.codec_context.height, stream.codec_context.width = frames_of(clip)[0].shape[:2]
        for frame in frames_of(clip):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def test_a_folder_of_browsers_recordings_enrols_without_torch_and_without_an_old_spelling(
    reader, tmp_path, monkeypatch
):
    monkeypatch.setattr(extras, "has", lambda *_: False)
    rows = ["file_name,text"]
    for number, (text, clip) in enumerate([*BOTH, ("Nruse", NURSE[3])], start=1):
        as_a_browser_records(clip, path := tmp_path / f"take-{number:03}{'.mp4' if number % 2 else '.webm'}")
        rows.append(f"{path.name},{text}")
    (tmp_path / "metadata.csv").write_text("\n".join(rows), encoding="utf-8")
    with studio_of(reader, tmp_path, sentences=[SAID]) as studio:
        assert "needs PyTorch" in studio.act("state")["obstacle"]
    with studio_of(reader, tmp_path, ["Nurse", "水"], [SAID]) as studio:
        state = studio.act("enrol")
        assert state["obstacle"] is None and [take["text"] for take in state["strays"]] == ["Nruse"]
        result = settled(studio)["result"]
    assert result["phrases"] == ("Nurse", "水") and " of 6 right" in result["summary"]
    assert Recognizer(prompt=result["file"]).read(COMMANDS / "test/01.mp4").text == "Nurse"
    with studio_of(reader, tmp_path) as studio:
        assert studio.act("state")["result"] == result
        assert studio.act("delete_take", name="take-001.mp4")["result"]["stale"]


@pytest.fixture
def sentences(tmp_path):
    rows = rows_of(ENROLL)[:5]
    folder_of(tmp_path, ((text, ENROLL / name) for name, text in rows))
    return [text for _, text in rows]


def test_sentences_tune_a_prompt(reader, sentences, tmp_path, monkeypatch):
    quick = TuningSettings(2, augmentation=AugmentationConfig(2))
    monkeypatch.setattr(learner, "default_tuning", lambda _: quick)
    with studio_of(reader, tmp_path, sentences=sentences) as studio, without_the_held_out_check():
        studio.act("enrol")
        result = settled(studio)["result"]
    assert "words right" in result["summary"] and result["file"] == str(tmp_path / "prompt-1.npz")


def post(url, action, body="{}", **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", address.path + action, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_during_enrolment_ends_the_command_cleanly(tmp_path):
    folder = folder_of(tmp_path / "clips", BOTH * 4)
    (tmp_path / "phrases.txt").write_text("Nurse\n水", encoding="utf-8")
    command = [sys.executable, "-m", "vsr_sdk", "record", "--out", folder, "--no-browser"]
    with subprocess.Popen(
        [*command, "--phrases", tmp_path / "phrases.txt"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            reply = post(process.stdout.readline().strip(), "enrol")[1]
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert json.loads(reply)["enrolment"]["running"]
    assert process.returncode == 0 and "Traceback" not in errors and not list(folder.glob("prompt*"))


def test_the_viewfinder_warns_of_bad_light_and_distance(reader, frames):
    def warning(picture):
        return Viewfinder(reader.crop_spec).view_of(np.ascontiguousarray(picture[..., ::-1]))[1]

    assert warning(frames[0]) is None
    assert "light" in warning(frames[0] // 5)
    assert "closer" in warning(cv2.resize(frames[0], None, fx=0.5, fy=0.5))
    assert "face is lost" in warning(np.full_like(frames[0], 128))
    assert "blank picture" in warning(np.zeros_like(frames[0]))


def test_the_server_answers_its_own_page_alone(reader, tmp_path):
    (tmp_path / "private.mp4").write_bytes(b"private")
    with studio_of(reader, tmp_path / "clips", sentences=[SAID]) as studio, serving(studio) as server:
        url, add = server.url, ("add_phrase", '{"text": "Yes"}')
        assert server.server_address[0] == "127.0.0.1"
        assert json.loads(post(url, "state")[1])["lines"][0]["text"] == SAID
        bare = url.removesuffix(server.root)
        assert post(bare, "/state")[0] == post(bare, "/", None)[0] == 403
        assert post(url, *add, Host=f"example.com:{server.server_port}")[0] == 403
        assert post(url, *add, Origin="http://example.com")[0] == post(url, *add, Origin="null")[0] == 403
        assert post(url, *add, Sec_Fetch_Site="same-site")[0] == 403
        for path in ("../../pyproject.toml", "video/../private.mp4", "video/..%2Fprivate.mp4", "enrol"):
            assert post(url, path, None)[0] == 404
        assert post(url, "close")[0] == 404
        assert post(url, "frames", "x", Content_Length=str(1 << 40))[0] == 413
        assert post(url, "frames", "x")[0] == post(url, "add_phrase", '{"words": 1}')[0] == 400
        assert post(url, "frames", '{"frames": [{"time": 0, "jpeg": "eA=="}]}')[0] == 422
        assert post(url, "record", '{"text": "Yes"}')[0] == post(url, "caption")[0] == 422
    assert not (tmp_path / "clips").exists()

"""Recording behind the page: the takes and enrolment."""

import signal
import subprocess
import sys
from collections import Counter

import av
import cv2
import numpy as np
import pytest

from helpers import CLIP, ENROLL, SAID, rows_of, without_the_held_out_check
from socket_client import (
    COMMANDS,
    Refused,
    between_rests,
    client,
    enrolled_clip,
    folder_of,
    frames_of,
    named,
    new_clip,
    record,
    takes_of,
)
from vsr_runtime import extras
from vsr_runtime.text.labels import read_labels
from vsr_sdk import PhraseBook, Recognizer, extract_lips

NURSE = [enrolled_clip(0, take) for take in range(5)]
BOTH = takes_of("Nurse", "水")


def labels_in(folder):
    clips, left_out = read_labels(folder)
    assert not left_out
    return [(clip.text, clip.path.read_bytes()) for clip in clips]


def test_a_fragment_or_a_double_tap_is_refused_and_the_earlier_take_stays(reader, frames, tmp_path):
    with (
        record(reader, folder_of(tmp_path, [(SAID, CLIP)]), sentences=[SAID]) as server,
        client(server) as app,
    ):
        retake = {"text": SAID, "replaces": "take-001.mp4"}
        assert "Say all of it" in app.take(between_rests(frames[20:31]), **retake)["message"]
        app.take([frames[0]] * 2, **retake, hands_free=False)
        app.ask("stop")
        app.send([frames[0]] * 25)
        assert "did not move" in app.news("take")[-1]["message"]
        lost = [*between_rests(frames[:40], after=0), *[frames[0] * 0] * 25]
        assert "face is lost" in app.take(lost, **retake)["message"]
        assert labels_in(tmp_path) == [(SAID, CLIP.read_bytes())]


def test_a_take_holds_the_whole_sentence_even_if_the_press_comes_early(reader, frames, tmp_path):
    with record(reader, tmp_path, [SAID]) as server, client(server) as app:
        assert app.take(frames[:35], text=SAID, hands_free=False)["phase"] == "recording"
        app.ask("stop")
        app.send([*frames[35:], *[frames[-1]] * 25])
        assert app.news("take")[-1]["phase"] == "saved"
    assert len(frames_of(tmp_path / "take-001.mp4")) > len(frames) - 15


def test_a_take_holds_a_pause_in_mid_phrase_and_no_speech_that_was_under_way(reader, frames, tmp_path):
    hesitant = [*frames[:35], *[frames[35]] * 35, *frames[35:]]
    with record(reader, tmp_path, [SAID]) as server, client(server) as app:
        assert app.take(between_rests(frames[30:], before=0), text=SAID)["phase"] == "waiting"
        app.send(between_rests(hesitant, before=0))
        assert app.news("take")[-1]["phase"] == "saved"
    assert len(frames_of(tmp_path / "take-001.mp4")) > len(hesitant) - 15


def test_a_take_far_longer_than_the_phrases_others_is_refused(reader, tmp_path):
    with record(reader, folder_of(tmp_path, BOTH[:2]), ["Nurse"]) as server, client(server) as app:
        chatter = frames_of(NURSE[0])[8:24]
        assert (
            "Say it once" in app.take(between_rests((chatter + chatter[::-1]) * 3), text="Nurse")["message"]
        )


def test_talk_with_no_face_is_refused_at_once(reader, frames, tmp_path):
    with record(reader, tmp_path, ["Nurse"]) as server, client(server) as app:
        assert "face is lost" in app.take([np.full_like(frames[0], 128)] * 50, text="")["message"]


def test_the_face_that_is_shown_is_the_one_that_is_saved_when_a_carer_leans_in(reader, frames, tmp_path):
    def scene(patient, carer=None):
        picture = np.full((360, 600, 3), 150, np.uint8)
        picture[60:300, :240] = cv2.resize(patient, (240, 240))
        if carer is not None:
            picture[:, 240:] = cv2.resize(carer, (360, 360))
        return picture

    said = between_rests(frames_of(NURSE[0]))
    with record(reader, tmp_path, ["Nurse"]) as server, client(server) as app:
        app.ask("options", preview=True)
        app.send([scene(said[0])] * 15)
        app.ask("record", text="Nurse")
        app.send([scene(one, frames[at % len(frames)]) for at, one in enumerate(said)])
        shown = app.news("preview")[-1]
        assert shown["face"][0] < 0.4 < shown["other_face"][0]
        app.ask("other_face")
        app.send([scene(said[0], frames[0])] * 40)
        shown = app.news("preview")[-1]
        assert shown["other_face"][0] < 0.4 < shown["face"][0]
    book = PhraseBook()
    book.add("the patient", NURSE[1:3])
    book.add("the carer", [extract_lips(frames), extract_lips(frames[2:])])
    saved = reader.with_prompt(book.to_bytes()).read(tmp_path / "take-001.mp4")
    assert saved.alternatives[0].text == "the patient"


def test_enrolment_waits_for_three_usable_takes_of_each_phrase(reader, tmp_path):
    (junk := tmp_path / "junk.mp4").write_bytes(b"junk")
    folder = folder_of(tmp_path / "clips", [*BOTH[:5], ("水", junk)])
    with record(reader, folder, ["Nurse", "水"]) as server, client(server) as app:
        water = app.settled()["lines"][1]
        assert water["done"] == 2 and "not a video" in water["takes"][2]["problem"]
        with pytest.raises(Refused, match="Record more of '水'"):
            app.ask("enrol")


def test_phrases_that_look_alike_are_named_at_once_and_give_no_prompt(reader, tmp_path):
    first = [NURSE[0], NURSE[1], NURSE[3]]
    takes = [*(("Nurse", clip) for clip in first), *(("Purse", clip) for clip in [*first[1:], NURSE[2]])]
    with record(reader, folder_of(tmp_path, takes), ["Nurse", "Purse"]) as server, client(server) as app:
        assert app.settled()["alike"] == [["Nurse", "Purse"]]
        app.ask("enrol")
        assert "nothing was written" in app.settled()["enrolment"]["error"]
    assert not list(tmp_path.glob("*.npz"))


def test_the_same_words_said_anew_under_a_second_phrase_are_named_as_alike(reader, tmp_path):
    takes = [*BOTH, *(("Purse", clip) for clip in [*NURSE[3:], new_clip(0)])]
    with (
        record(reader, folder_of(tmp_path, takes), ["Nurse", "水", "Purse"]) as server,
        client(server) as app,
    ):
        assert app.settled()["alike"] == [["Nurse", "Purse"]]


def test_a_mislabelled_take_is_named_by_its_file_and_left_out_and_a_counterpart_is_offered(reader, tmp_path):
    takes = [*takes_of("Lights on", "水", count=4), ("水", NURSE[4])]
    with record(reader, folder_of(tmp_path, takes), ["Lights on", "水"]) as server, client(server) as app:
        script = app.enrol()
    assert any("take-009.mp4" in line for line in script["advice"])
    assert any(line.startswith("Left out take-009.mp4") for line in script["result"]["advice"])
    assert [take.text for take in PhraseBook(script["result"]["file"]).takes].count("水") == 4
    assert script["counterparts"] == [["Lights on", "Lights off"]]


def test_enrolling_again_keeps_corrections_and_a_phrase_that_was_only_typed(reader, tmp_path):
    with record(reader, folder_of(tmp_path, BOTH), ["Nurse", "水"]) as server, client(server) as app:
        app.enrol()
        app.ask("correct", id=app.say(new_clip(2))["id"], text="Pain")
        app.ask("correct", id=app.say(COMMANDS / "other/01.mp4")["id"], text=None)
        app.ask("remove_clip", name="take-001.mp4")
        folder_of(tmp_path, [("Nurse", NURSE[3])])
        script = app.enrol()
    assert [(line["text"], line["done"]) for line in script["lines"][:3]] == [
        ("Nurse", 3),
        ("水", 3),
        ("Pain", 1),
    ]
    takes = Counter(take.text for take in PhraseBook(tmp_path / "prompt-2.npz").takes)
    assert takes == {"Nurse": 3, "水": 3, "Pain": 1, None: 1}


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
    with record(reader, tmp_path, ["Nurse", "水"], [SAID]) as server, client(server) as app:
        app.ask("use_sentences", wanted=True)
        assert "needs PyTorch" in app.ask("script")["obstacle"]
        app.ask("undo")
        script = app.enrol()
    result = script["result"]
    assert script["obstacle"] is None and [take["text"] for take in script["strays"]] == ["Nruse"]
    assert " of 6 right" in result["summary"]
    enrolled = Recognizer(prompt=result["file"])
    assert named(enrolled.read(new_clip(0)).to_dict()) == "Nurse" and enrolled.read(new_clip(1)).text == "水"
    with record(reader, tmp_path) as server, client(server) as app:
        assert app.ask("script")["result"] == result and app.ask("status")["phrases"] == ["Nurse", "水"]
        app.ask("remove_clip", name="take-001.mp4")
        assert app.ask("script")["result"]["stale"]
    with record(reader, tmp_path, ["NURSE!", "水"]) as server, client(server) as app:
        assert app.ask("status")["phrases"] == ["NURSE!", "水"]


def test_sentences_tune_a_prompt(reader, tmp_path, monkeypatch):
    pytest.importorskip("torch", reason="tuning needs the train extra")
    from vsr_train.data.batches import AugmentationConfig
    from vsr_train.enrolment import learner
    from vsr_train.enrolment.tuning import TuningSettings

    quick, rows = TuningSettings(2, augmentation=AugmentationConfig(2)), rows_of(ENROLL)[:5]
    monkeypatch.setattr(learner, "default_tuning", lambda _: quick)
    folder_of(tmp_path, ((text, ENROLL / name) for name, text in rows))
    sentences = [text for _, text in rows]
    with (
        record(reader, tmp_path, sentences=sentences) as server,
        client(server) as app,
        without_the_held_out_check(),
    ):
        result = app.enrol()["result"]
        app.ask("correct", id=app.say(CLIP)["id"], text="Help")
        with pytest.raises(Refused, match="cannot use the 1 corrections"):
            app.ask("enrol")
    assert "words right" in result["summary"] and result["file"] == str(tmp_path / "prompt-1.npz")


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
            with client(process.stdout.readline().strip().replace("http", "ws", 1) + "socket") as app:
                app.ask("enrol")
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in errors and not list(folder.glob("prompt*"))


def test_the_preview_warns_of_bad_light_and_distance(reader, frames, tmp_path):
    def warning(picture, noise=True):
        with client(server) as app:
            app.ask("options", preview=True)
            app.send([picture] * 26, noise=noise)
            shown = app.news("preview")[-1]
        return shown["problem"] or shown["advice"]

    with record(reader, tmp_path) as server:
        assert warning(frames[0]) is None
        assert "light" in warning(frames[0] // 5)
        assert "closer" in warning(cv2.resize(frames[0], None, fx=0.5, fy=0.5))
        assert "face is lost" in warning(np.full_like(frames[0], 128))
        assert "blank picture" in warning(np.zeros_like(frames[0]), noise=False)


def test_deleted_talk_leaves_the_prompt_at_the_next_enrolment(reader, tmp_path):
    folder_of(tmp_path, [*BOTH, ("", NURSE[3])])
    with record(reader, tmp_path, ["Nurse", "水"]) as server, client(server) as app:
        assert None in [take.text for take in PhraseBook(app.enrol()["result"]["file"]).takes]
        app.ask("remove_clip", name="talk/take-007.mp4")
        assert None not in [take.text for take in PhraseBook(app.enrol()["result"]["file"]).takes]


def test_enrolling_again_keeps_the_corrections_of_another_built_in_backbone(reader, tmp_path):
    clips, book = sorted(folder_of(tmp_path, BOTH).glob("*.mp4")), PhraseBook(engine="grid-tiny-1")
    book.add("Nurse", clips[:3])
    book.add("水", clips[3:])
    id = book.correct(Recognizer(prompt=book.to_bytes()).read(new_clip(0)), "Nurse")
    book.save(tmp_path / "prompt-1.npz")
    with record(reader, tmp_path, ["Nurse", "水"]) as server, client(server) as app:
        assert id in [take.id for take in PhraseBook(app.enrol()["result"]["file"]).takes]


def test_undo_brings_back_what_an_edit_took_from_the_prompt_even_after_an_enrolment(reader, tmp_path):
    with record(reader, folder_of(tmp_path, BOTH), ["Nurse", "水"]) as server, client(server) as app:

        def corrections():
            return [take["text"] for take in app.ask("takes")["takes"] if take["source"] == "correction"]

        app.enrol()
        final = app.say(new_clip(2))
        for text in ("Light", "水"):
            app.ask("correct", id=final["id"], text=text)
        app.ask("undo")
        assert corrections() == ["Light"]
        app.ask("remove_phrase", text="Light")
        app.enrol()
        assert not corrections()
        app.ask("undo")
        assert corrections() == ["Light"]


def test_a_users_very_first_take_can_be_undone(reader, tmp_path):
    with record(reader, tmp_path) as server, client(server) as app:
        assert app.take(between_rests(frames_of(NURSE[0])), "learn", text="Nurse")["phase"] == "saved"
        app.ask("undo")
        assert not app.ask("status")["phrases"] and not list(tmp_path.glob("*.npz"))
        app.ask("redo")
        assert app.ask("status")["phrases"] == ["Nurse"]

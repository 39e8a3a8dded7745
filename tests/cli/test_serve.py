"""`vsr-sdk serve`: the socket as an app uses it."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from helpers import CLIP, PROMPT, ROOT, SAID, cli
from served_users import NURSE, WATER
from socket_client import (
    Refused,
    between_rests,
    client,
    encoded,
    enrolled_clip,
    folder_of,
    frames_of,
    named,
    new_clip,
    serve,
    takes_of,
)
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_sdk import PhraseBook, Recognizer
from vsr_sdk.serving.ops import OPS


def test_frames_are_read_for_the_chosen_user_and_a_correction_teaches_who_spoke(server, users, reader):
    bob = (users / "bob/prompt-10.npz").read_bytes()
    with client(server) as app:
        assert app.ask("users")["users"] == ["alice", "bob"]
        assert app.ask("user", name="alice") == {"kind": "done", "op": "user"}
        first = app.say(NURSE)
        assert named(first) == "Nurse"
        assert first.keys() == {*next(one for one in reader.stream(CLIP) if one.final).to_dict(), "id"}
        app.ask("user", name="bob")
        app.time = 0
        app.send(frames_of(NURSE), ".png")
        app.ask("end")
        assert [(one["id"], named(one)) for one in app.news("final")] == [(first["id"] + 1, "Enfermera")]
        assert app.ask("correct", id=first["id"], text="Help") == {"kind": "done", "op": "correct"}
        with pytest.raises(Refused, match="no final 99"):
            app.ask("correct", id=99, text="Help")
    assert "Help" in PhraseBook(users / "alice.npz").phrases
    assert (users / "bob/prompt-10.npz").read_bytes() == bob


def test_with_no_user_the_engine_reads_and_nothing_can_be_corrected(server, reader):
    with client(server) as app:
        final = app.say(CLIP)
        assert final["alternatives"][0]["text"] == reader.read(CLIP).alternatives[0].text
        with pytest.raises(Refused, match="for no user"):
            app.ask("correct", id=final["id"], text=SAID)


def test_every_camera_follows_an_edit_whoever_made_it(server, users):
    with client(server, "alice") as one, client(server, "alice") as other:
        one.send(frames_of(NURSE)[:20])
        other.ask("rename_phrase", text="Nurse", new_text="Sister")
        one.send(frames_of(NURSE)[20:])
        one.ask("end")
        assert [named(final) for final in one.news("final")] == ["Sister"]
        other.ask("remove_phrase", text="Sister")
        assert named(one.say(NURSE)) != "Sister"
        other.ask("undo")
        cli("phrases", "rename", users / "alice.npz", "Sister", "Matron")
        assert (
            one.ask("status")["phrases"] == ["Matron", "Water", "Pain"] and named(one.say(NURSE)) == "Matron"
        )


def test_options_narrow_the_phrases_until_the_user_changes(server):
    with client(server, "alice") as app:
        app.ask("options", phrases=["Water", "Pain"])
        with pytest.raises(Refused, match=r"(?i)xylophone"):
            app.ask("options", phrases=["xylophone"])
        assert named(app.say(NURSE)) != "Nurse" and app.say(WATER)["text"] == "Water"
        app.ask("user", name="bob")
        assert named(app.say(NURSE)) == "Enfermera"


def test_push_to_talk_reads_only_between_a_press_and_its_release(server):
    with client(server, "alice") as app:
        with pytest.raises(Refused, match="push_to_talk"):
            app.ask("press")
        app.ask("options", push_to_talk=True)
        app.send(frames_of(WATER))
        app.ask("press")
        app.send(between_rests(frames_of(WATER), 5, 25))
        assert not app.news("final")
        app.ask("release")
        assert [named(final) for final in app.news("final")] == ["Water"]


@pytest.mark.parametrize("ended_by", [None, "release", "end"])
def test_a_release_gives_a_final_or_an_error(server, ended_by):
    with client(server, "alice") as app:
        app.ask("options", push_to_talk=True)
        if ended_by:
            app.ask("press")
            app.ask(ended_by)
            assert len(app.news("final")) == 1
        with pytest.raises(Refused, match="no press"):
            app.ask("release")


def test_an_app_adds_a_phrase_with_no_video_kept_and_removes_a_take(server, users):
    with client(server, "alice") as app:
        for take in range(3):
            frames = between_rests(frames_of(enrolled_clip(3, take)))
            assert app.take(frames, "learn", text="Lights")["phase"] == "saved"
            app.ask("end")
        assert named(app.say(new_clip(3))) == "Lights" and not list(users.rglob("*.mp4"))
        lights = [take["id"] for take in app.ask("takes")["takes"] if take["text"] == "Lights"]
        app.ask("remove_take", id=lights[0])
        assert [take["id"] for take in app.ask("takes")["takes"] if take["text"] == "Lights"] == lights[1:]


@pytest.mark.parametrize("text", [SAID, "Call the nurse", None])
def test_a_correction_leaves_a_prompt_of_sentences_readable(server, users, text):
    shutil.copy(PROMPT, users / "carol.npz")
    with client(server, "carol") as app:
        app.ask("correct", id=app.say(CLIP)["id"], text=text)
        assert app.ask("status")["problem"] is None
        Recognizer(prompt=users / "carol.npz").check()
        app.ask("undo")
        assert app.say(CLIP)["text"] == SAID


def test_enrolling_a_new_phrase_keeps_those_of_a_prompt_from_elsewhere(server, users):
    folder_of(users / "alice", takes_of("", "", "", "Lights")[9:])
    with client(server, "alice") as app:
        app.ask("add_phrase", text="Lights")
        assert [line["done"] for line in app.enrol()["lines"]] == [4, 4, 4, 3, 0]
    assert PhraseBook(users / "alice.npz").phrases == ("Nurse", "Water", "Pain", "Lights")


def test_takes_from_elsewhere_are_not_taken_for_the_clips_that_share_their_names(server, users, reader):
    book = PhraseBook(None, reader)
    book.add("Nurse", sorted(folder_of(users.parent / "other", takes_of("Nurse")).glob("*.mp4")))
    book.save(users / "carol.npz")
    folder_of(users / "carol", takes_of("", "Water", count=4)[4:])
    with client(server, "carol") as app:
        app.ask("add_phrase", text="Water")
        for kept in (4, 3):
            app.enrol()
            takes = PhraseBook(users / "carol.npz", reader).takes
            assert takes[:3] == book.takes and [take.text for take in takes[3:]] == ["Water"] * kept
            app.ask("remove_clip", name=f"take-00{5 - kept}.mp4")


def test_a_version_1_prompt_is_enrolled_over_only_with_clips_of_each_phrase_and_keeps_its_tensors(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/v1/phrases.npz", file := tmp_path / "dan.npz")
    before, old = file.read_bytes(), load_prompt(file)
    folder_of(tmp_path / "dan", takes_of("Lights"))
    with serve(Recognizer("grid-tiny-1"), tmp_path) as server, client(server, "dan") as app:
        app.ask("add_phrase", text="Lights")
        with pytest.raises(Refused, match="Record more of"):
            app.enrol()
        assert file.read_bytes() == before
        folder_of(tmp_path / "dan", takes_of("", *old.header.phrases)[3:])
        app.enrol()
    new = load_prompt(file)
    assert set(new.header.phrases) == {"Lights", *old.header.phrases}
    assert old.tensors and new.network == old.network


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGTERM")
def test_the_command_prints_its_addresses_and_stops_for_a_service_manager(users):
    command = [sys.executable, "-m", "vsr_sdk", "serve", "--users", users, "--no-browser", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = json.loads(process.stdout.readline())
            with client(addresses["socket"], "alice") as app:
                app.send(frames_of(NURSE))
                process.send_signal(signal.SIGTERM)
                rest, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert list(addresses) == ["page", "socket"] and not rest and "Traceback" not in errors
    assert process.returncode >= 0  # negative if the signal itself killed it


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_node_example_reads_a_folder_of_frames(server, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for number, jpeg in enumerate(encoded(frames_of(WATER)), start=1):
        (frames / f"{number}.jpg").write_bytes(jpeg)
    script = ROOT / "examples/socket_client.mjs"
    command = ["node", "--experimental-websocket", script, server.address.socket, "alice", frames]
    result = subprocess.run(
        command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}, timeout=120
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout == "Water\n"


def test_the_manual_describes_every_op():
    page = (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
    assert [op for op in OPS if f"| `{op}`" not in page and f", `{op}`" not in page] == []


def test_other_commands_do_not_load_the_server():
    check = "import sys, vsr_sdk.cli.commands.read, vsr_sdk.cli.main; assert 'websockets' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_undo_keeps_what_another_program_changed_meanwhile(server, users):
    with client(server, "alice") as app:
        app.ask("correct", id=app.say(NURSE)["id"], text="Help")
        cli("phrases", "rename", users / "alice.npz", "Water", "Agua")
        app.ask("undo")
    assert PhraseBook(users / "alice.npz").phrases == ("Nurse", "Agua", "Pain")

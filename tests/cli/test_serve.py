"""`vsr-sdk serve`: the socket as an app uses it, its users, its limits and its address."""

import http.client
import json
import math
import os
import queue
import shutil
import signal
import struct
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from helpers import CLIP, PROMPT, ROOT, SAID, cli
from socket_client import (
    PATIENT,
    Refused,
    between_rests,
    client,
    encoded,
    enrolled_clip,
    folder_of,
    frames_of,
    model_of,
    named,
    new_clip,
    serve,
    takes_of,
)
from vsr_runtime.errors import OutputError
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_sdk import PhraseBook, Recognizer
from vsr_sdk.cli import serving
from vsr_sdk.serving.backlog import Backlog
from vsr_sdk.serving.limits import Limits
from vsr_sdk.serving.ops import OPS
from vsr_sdk.serving.users import UserFolder

NURSE, WATER, PAIN = (new_clip(phrase) for phrase in range(3))


@pytest.fixture(scope="module")
def prompts():
    book = PhraseBook()
    for text, clip in takes_of("Nurse", "Water", "Pain", count=4):
        book.add(text, [clip])
    alice = book.to_bytes()
    book.rename("Nurse", "Enfermera")
    return alice, book.to_bytes()


@pytest.fixture
def users(prompts, tmp_path):
    (tmp_path / "users/bob").mkdir(parents=True)
    (tmp_path / "users/alice.npz").write_bytes(prompts[0])
    (tmp_path / "users/bob/prompt-2.npz").write_bytes(prompts[0])
    (tmp_path / "users/bob/prompt-10.npz").write_bytes(prompts[1])
    return tmp_path / "users"


@pytest.fixture
def server(reader, users):
    with serve(reader, users) as server:
        yield server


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
        assert named(app.say(NURSE)) != "Nurse" and named(app.say(WATER)) == "Water"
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


def test_a_name_is_never_a_path(server, users, prompts):
    (users.parent / "outside.npz").write_bytes(prompts[0])
    (users / "notes").mkdir()
    (users / "notes/mine.txt").write_text("no user's")
    before = sorted(users.parent.rglob("*"))
    names = [
        "../outside",
        str(users.parent / "outside"),
        "bob/prompt-2",
        "",
        ".",
        "..",
        "a\0",
        "notes",
        "a" * 999,
    ]
    with client(server, "alice") as app:
        for name in [*names, "alice.npz", "ALICE", ".address.json", "nul"]:
            for op in ("user", "add_user", "erase"):
                with pytest.raises(Refused, match=r"no user|cannot be a user's name|already holds"):
                    app.ask(op, name=name)
        assert app.ask("status")["user"] == "alice"
    assert sorted(users.parent.rglob("*")) == before


def test_a_damaged_prompt_is_named_and_a_new_user_is_not_read_with_the_engines_grammar(server, users):
    (users / "dave.npz").write_bytes(b"junk")
    with client(server) as app:
        with pytest.raises(Refused, match=r"dave\.npz"):
            app.ask("user", name="dave")
        app.ask("add_user", name="Zoë")
        app.ask("user", name="Zoe\u0308", enrolled=False)
        assert "no phrase" in app.news("not listening")[0]["message"]
        app.send(frames_of(CLIP))
        app.ask("end")
        assert not app.news("final")


@pytest.mark.parametrize("by", ["op", "command"])
def test_erasing_leaves_nothing_of_a_user_and_no_camera_brings_them_back(server, users, by):
    folder_of(users / "alice", [("Nurse", NURSE)])
    with client(server, "alice") as camera, client(server) as other:
        final = camera.say(NURSE)
        camera.ask("log", request={"time": 1, "text": "Nurse"})
        other.ask("erase", name="alice") if by == "op" else cli("erase", "alice", "--users", users, "--yes")
        for op, fields in (("correct", {"id": final["id"], "text": "Nurse"}), ("settings", {"voice": ""})):
            with pytest.raises(Refused, match=r"erased|no final"):
                camera.ask(op, **fields)
        camera.send(frames_of(NURSE))
        camera.ask("end")
        assert not camera.news("final")
    assert sorted(path.name for path in users.iterdir()) == [".address.json", "bob"]


def test_the_next_person_with_an_erased_name_inherits_nothing(server, users, prompts):
    with client(server, "alice") as app:
        app.ask("log", request={"time": 1, "text": "Nurse"})
    cli("erase", "alice", "--users", users, "--yes")
    assert not (users / "alice").exists()
    (users / "alice.npz").write_bytes(prompts[1])
    with client(server, "alice") as app:
        assert app.ask("status")["requests"] == []


def test_only_what_is_ours_by_its_contents_is_listed_or_erased(server, users):
    script = '{"phrases": [], "with_sentences": true, "own_sentences": [], "from_file": []}'
    files = {"app/settings.json": '{"theme": "dark"}', "app/requests.json": "[]", "film/script.json": "{}"}
    files |= {
        "film/take-1.mp4": "",
        "bob/thesis.doc": "",
        "alice/requests.json": "{",
        "eve/script.json": script,
    }
    for name, text in files.items():
        (users / name).parent.mkdir(exist_ok=True)
        (users / name).write_text(text)
    np.savez(users / "weights.npz", np.zeros(3))
    folder_of(users / "fay", [("Nurse", NURSE), ("", WATER)])
    before = set(users.rglob("*"))
    with client(server) as app:
        assert app.ask("users")["users"] == ["alice", "bob", "eve", "fay"]
        causes = {
            "app": "no user",
            "film": "no user",
            "weights": "weights",
            "bob": "thesis",
            "alice": "requests",
        }
        for name, cause in causes.items():
            with pytest.raises(Refused, match=cause):
                app.ask("erase", name=name)
        assert set(users.rglob("*")) == before
        for name in ("eve", "fay"):
            app.ask("erase", name=name)
            assert not (users / name).exists()


def test_the_erase_command_asks_first_and_leaves_a_link_alone(users):
    assert "for good?" in cli("erase", "bob", "--users", users, status=1).stderr
    (users / "eve").symlink_to(users / "bob")
    assert "is a link" in cli("erase", "eve", "--users", users, "--yes", status=1).stderr
    assert len(list((users / "bob").iterdir())) == 2


def test_bad_messages_are_answered_and_the_connection_goes_on(server):
    stamp, (jpeg,) = struct.pack("<d", 0), encoded(frames_of(NURSE)[:1])
    huge = cv2.imencode(".png", np.zeros((4000, 4000), np.uint8))[1].tobytes()
    frames = [b"", b"abc", stamp, stamp + b"GIF89a", stamp + jpeg[:30], stamp + huge]
    ops = ["", "[]", "{", '{"op": 1}', '{"op": "dance"}', "[" * 9999, " " * 300_000, '{"op": "user"}']
    ops += [
        '{"op": "end", "session": 1}',
        '{"op": "correct", "id": true, "text": "a"}',
        '{"op": "undo", "x": 1}',
    ]
    ops += [
        '{"op": "options", "sensitivity": 2}',
        '{"op": "options", "colour": 1}',
        '{"op": "options", "phrases": []}',
    ]
    with client(server, "alice") as app:
        for message in (*frames, struct.pack("<d", math.nan) + jpeg, *ops):
            app.socket.send(message)
            answer = app.answer()
            assert answer["kind"] == "error" and "server failed" not in answer["message"], message[:80]
        assert named(app.say(NURSE)) == "Nurse"


def test_a_client_past_a_limit_is_cut_off_and_the_others_go_on(reader, users):
    (users / "alice").mkdir()
    (users / "alice/large.mp4").write_bytes(bytes(4 << 20))
    limits = replace(PATIENT, connections=3, send_seconds=0.2)
    with (
        serve(reader, users, limits=limits) as server,
        client(server, "alice") as good,
        client(server) as large,
        connect(server.address.socket, proxy=None, max_queue=1, max_size=None) as deaf,
    ):
        with pytest.raises(InvalidStatus, match="503"), client(server):
            pass
        deaf.send('{"op": "user", "name": "alice"}')
        for _ in range(20):
            deaf.send('{"op": "clip", "name": "large.mp4"}')
        with pytest.raises(ConnectionClosed):
            large.socket.send(bytes(limits.message_bytes + 1))
            large.answer()
        assert named(good.say(NURSE)) == "Nurse"
        with pytest.raises(ConnectionClosed):
            while not deaf.ping().wait(0.05):
                pass


def test_a_camera_that_the_server_falls_behind_is_told_of_its_dropped_frames(reader, users):
    limits = replace(PATIENT, lag_seconds=0.05, frames_a_second=5)
    with serve(reader, users, limits=limits) as server, client(server, "alice") as app:
        app.send(frames_of(NURSE)[:25])
        assert 0 < sum(one["count"] for one in app.news("frames dropped")) <= 25


def simulate(backlog, arrivals, seconds_a_frame):
    """When each frame was taken, by its time. `arrivals` holds (when it comes, its time)."""
    taken, now, arrivals = {}, 0.0, list(arrivals)
    while arrivals or backlog:
        now = now if backlog else max(now, arrivals[0][0])
        while arrivals and arrivals[0][0] <= now and not backlog.is_full:
            came, time = arrivals.pop(0)
            backlog.put(struct.pack("<d", time) + bytes(100), came)
        if not backlog.drop_late_frames(now):
            frame, delay = backlog.take(now)
            taken[frame.time] = now
            now += delay + seconds_a_frame
    return taken


@given(st.floats(0.001, 0.5), st.integers(10, 60))
def test_a_live_cameras_frames_never_wait_long_and_are_lost_only_by_a_slow_server(seconds_a_frame, fps):
    times = [index / fps for index in range(300)]
    taken = simulate(Backlog(Limits()), zip(times, times, strict=True), seconds_a_frame)
    assert max(when - time for time, when in taken.items()) <= Limits.lag_seconds + 1e-6
    assert len(taken) == len(times) or seconds_a_frame > 1 / fps


def test_a_file_sent_in_one_burst_loses_nothing_and_keeps_to_the_rate_and_the_memory():
    backlog = Backlog(Limits(backlog_bytes=100_000))
    taken = simulate(backlog, [(5.0, index / 25) for index in range(5000)], 0.0001)
    assert len(taken) == 5000 and max(taken.values()) - 5 == pytest.approx(5000 / 500 - 2, abs=0.1)
    assert len(simulate(backlog, [(100.0, 200 + index / 25) for index in range(500)], 0.03)) == 500
    for _ in range(25):
        backlog.put(b"", 0)
    assert backlog.is_full


def get(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.address.port)
    connection.request(
        "GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )
    return connection.getresponse().status


def test_the_server_answers_its_own_page_and_apps_with_the_secret_alone(server):
    port, root = server.address.port, f"/{server.address.secret}/"
    assert server._listener.getsockname()[0] == "127.0.0.1"
    assert get(server, root) == get(server, root + "page.js", Host=f"localhost:{port}") == 200
    assert get(server, "/") == get(server, "/socket") == get(server, root[:-2] + "/") == 403
    assert (
        get(server, root, Host=f"example.com:{port}") == get(server, root, Sec_Fetch_Site="same-site") == 403
    )
    opened = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    assert [get(server, path, **opened) for path in (root, root + "page.js", "/")] == [200, 403, 403]
    assert get(server, root + "../server.py") == get(server, root + ".address.json") == 404
    for origin in ("http://example.com", "null", f"http://127.0.0.1:{port + 1}"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(server.address.socket, origin=origin, proxy=None).__enter__()
    with connect(server.address.socket, origin=f"http://127.0.0.1:{port}", proxy=None):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_the_address_stays_until_others_could_read_its_secret(reader, users):
    with serve(reader, users) as first, pytest.raises(OutputError, match="already running"):
        serve(reader, users)
    with serve(reader, users) as second:
        assert second.address == first.address
    (file := users / ".address.json").chmod(0o644)
    with serve(reader, users) as third:
        assert third.address.port == first.address.port and third.address.secret != first.address.secret
    assert file.stat().st_mode & 0o777 == 0o600 and third.address.secret in file.read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_the_browser_is_given_a_private_file_and_not_the_secret(reader, users, monkeypatch):
    opened, file = queue.Queue(), users.resolve() / ".open.html"

    def look_and_stop(_):
        secret = json.loads((users / ".address.json").read_text())["secret"]
        assert opened.get(timeout=60) == file.as_uri()
        assert file.stat().st_mode & 0o777 == 0o600 and secret in file.read_text()
        raise KeyboardInterrupt

    monkeypatch.setattr(serving.webbrowser, "open", opened.put)
    monkeypatch.setattr(serving, "time", SimpleNamespace(sleep=look_and_stop))
    serving.serve_until_stopped(UserFolder(model_of(reader), users), 0, True, "text")
    assert not file.exists()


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
    assert result.stdout in ("Water\n", 'Did you mean "Water"? (id 1)\n')


def test_the_manual_describes_every_op():
    page = (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
    assert [op for op in OPS if f"| `{op}`" not in page and f", `{op}`" not in page] == []


def test_other_commands_do_not_load_the_server():
    check = "import sys, vsr_sdk.cli.commands.read, vsr_sdk.cli.main; assert 'websockets' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)

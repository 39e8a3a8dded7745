"""`vsr-sdk serve`: users' names, and erasing."""

import json
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest

from helpers import CLIP, cli
from served_users import NURSE, WATER
from socket_client import (
    PATIENT,
    Refused,
    client,
    folder_of,
    frames_of,
    named,
    serve,
)
from vsr_sdk.serving.session import Session
from vsr_sdk.serving.user import Request
from vsr_sdk.serving.user_files import erase_user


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


def erase(users, name, **how):
    return cli("erase", name, "--users", users, "--yes", **how)


def traces_of(name, users):
    files = [path for path in users.rglob("*") if path.is_file()]
    return [path for path in files if name in path.name or f'"{name}"'.encode() in path.read_bytes()]


@pytest.mark.parametrize("edited_first", [False, True])
def test_a_name_that_is_reused_at_once_gets_no_history_and_no_final(reader, users, prompts, edited_first):
    # With no sweep, the server never sees the file absent.
    with (
        serve(reader, users, limits=replace(PATIENT, sweep_seconds=1e6)) as server,
        client(server, "alice") as old,
        client(server, "bob") as other,
    ):
        final = old.say(NURSE)
        old.ask("correct", id=final["id"], text="private phrase")
        old.ask("undo")
        if edited_first:
            cli("phrases", "rename", users / "alice.npz", "Water", "Agua")
        erase(users, "alice")
        assert not traces_of("alice", users)
        (users / "alice.npz").write_bytes(prompts[1])
        with client(server, "alice") as new:
            assert new.ask("status")["redo"] is None
            new.ask("redo")
            for op, fields in (("correct", {"id": final["id"], "text": "old"}), ("learn", {"text": "a"})):
                with pytest.raises(Refused, match=r"erased|no final"):
                    old.ask(op, **fields)
            assert named(new.say(NURSE)) == "Enfermera"
        assert other.ask("status")["problem"] is None
    assert (users / "alice.npz").read_bytes() == prompts[1]


def test_an_edit_that_is_under_way_does_not_write_an_erased_user_back(server, users):
    eraser = threading.Thread(target=erase_user, args=(users, "alice"))
    with Session(server._users).locked(server._users.get("alice")) as user:
        eraser.start()
        eraser.join(0.5)  # it must wait, however long this is
        user.log(Request(1, "Nurse"))
    eraser.join()
    assert sorted(path.name for path in users.iterdir()) == [".address.json", "bob"]


def test_erasing_one_user_keeps_the_history_of_another_whose_prompt_was_just_edited(server, users):
    with client(server, "alice") as app, client(server, "bob"):
        app.ask("correct", id=app.say(NURSE)["id"], text="Help")
        cli("phrases", "rename", users / "alice.npz", "Water", "Agua")
        erase(users, "bob")
        app.ask("undo")
        assert app.ask("status")["phrases"] == ["Nurse", "Agua", "Pain"]


@pytest.mark.parametrize("connection", ["closed", "idle", "moved on"])
def test_an_erased_user_leaves_memory_with_no_message_sent(server, users, connection):
    with client(server, "alice") as app:
        app.ask("correct", id=app.say(NURSE)["id"], text="private phrase")
        user, freed = server._users.get("alice"), threading.Semaphore(0)
        held = [user.prompt.current().reader, user.studio.project.history]
        held += [] if connection == "idle" else [user]  # which its finals point to
        finalizers = [weakref.finalize(one, freed.release) for one in held]
        del user, held
        if connection == "closed":
            app.socket.close()
        elif connection == "moved on":
            app.ask("user", name="bob")
        erase(users, "alice")
        if connection == "idle":
            assert "erased" in json.loads(app.socket.recv(60))["message"]
        assert all(freed.acquire(timeout=30) for _ in finalizers)


@pytest.mark.parametrize("by", ["op", "command"])
def test_a_truncated_prompt_is_erased(server, users, prompts, by):
    for name in ("alice.npz", "bob/prompt-2.npz", "bob/prompt-10.npz"):
        (users / name).write_bytes(prompts[0][:3000])
    with client(server) as app:
        with pytest.raises(Refused, match="truncated"):
            app.ask("user", name="alice")
        for name in ("alice", "bob"):
            app.ask("erase", name=name) if by == "op" else erase(users, name)
    assert [path.name for path in users.iterdir()] == [".address.json"]


@pytest.mark.parametrize("damaged", [b"", b"junk", b"PK\3\4"])
def test_a_file_that_may_be_anothers_is_kept_and_the_remedy_reaches_the_server(server, users, damaged):
    with client(server, "alice"):
        (file := users / "alice.npz").write_bytes(damaged)
        message = " ".join(erase(users, "alice", status=1).stderr.split())
        assert "nothing was erased" in message.lower() and "Delete it yourself" in message
        assert file.read_bytes() == damaged
        file.unlink()
        erase(users, "alice")
        assert not traces_of("alice", users)

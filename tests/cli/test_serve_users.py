"""`vsr-sdk serve`: users' names, and erasing."""

import numpy as np
import pytest

from helpers import CLIP, cli
from served_users import NURSE, WATER
from socket_client import (
    Refused,
    client,
    folder_of,
    frames_of,
)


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

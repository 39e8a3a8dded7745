"""A running server, and the folder of its two users."""

import pytest

from socket_client import new_clip, serve, takes_of
from vsr_sdk import PhraseBook

NURSE, WATER = new_clip(0), new_clip(1)


@pytest.fixture(scope="session")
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

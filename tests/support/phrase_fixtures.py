"""Three commands of the drawn speaker, each filmed several times."""

from itertools import count

import pytest

from helpers import TEST, retake
from vsr_sdk import PhraseBook, Recognizer, extract_lips

TEXTS = {"01.mp4": "Tengo náuseas", "03.mp4": "水をください", "05.mp4": "Volume 50%"}
FIRST, SECOND, THIRD = TEXTS.values()
UNKNOWN = "10.mp4"


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Four takes of each phrase, and of a sentence that is none."""
    folder, seeds = tmp_path_factory.mktemp("takes"), count()
    return {
        TEXTS.get(name): [retake(TEST / name, folder / f"{take}{name}", next(seeds)) for take in "abcd"]
        for name in (*TEXTS, UNKNOWN)
    }


@pytest.fixture(scope="session")
def takes(videos):
    return {text: list(map(extract_lips, own)) for text, own in videos.items()}


@pytest.fixture(scope="session")
def stored(takes):
    book = PhraseBook()
    for text in TEXTS.values():
        book.add(text, takes[text][:3])
    return book.to_bytes()


@pytest.fixture
def book(stored):
    return PhraseBook(stored)


def read_with(book, take, **options):
    return Recognizer(prompt=book.to_bytes(), **options).read(take)

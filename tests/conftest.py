import os
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import settings

from helpers import CLIP, ENROLL, TEST, rows_of
from small_engines import convert_small, small_engine  # noqa: F401
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer, extract_lips
from vsr_train.data import footage
from vsr_train.data.takes import Take
from vsr_train.enrolment import clips as enrolment_clips

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reader():
    return Recognizer()


@pytest.fixture(scope="session")
def frames():
    return np.stack(list(read_video(CLIP)))


@pytest.fixture(scope="session")
def lips():
    return extract_lips(CLIP)


@pytest.fixture(scope="session", autouse=True)
def crop_each_video_once():
    """Training tests copy the same few clips again and again, and tracking them is the slow part."""
    read, known = footage.read_footage, {}

    def once(video, spec, span=None):
        key = (video.read_bytes() if video.is_file() else video, spec, span)
        if key not in known:
            known[key] = read(video, spec, span)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(footage, "read_footage", once)
        patch.setattr(enrolment_clips, "read_footage", once)
        yield


@pytest.fixture(scope="session")
def takes_of(reader, crop_each_video_once):
    @cache
    def load(folder):
        return [
            Take(name, footage.read_footage(folder / name, reader.crop_spec), spoken_words(text), text=text)
            for name, text in rows_of(folder)
        ]

    return load


@pytest.fixture(scope="session")
def enroll_takes(takes_of):
    return takes_of(ENROLL)


@pytest.fixture(scope="session")
def test_takes(takes_of):
    return takes_of(TEST)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fixtures go to the same process."""
    for item in items:
        group = "engines" if "small_engine" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the processes share the cores
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)

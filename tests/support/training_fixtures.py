"""Fixtures that need the `train` extra. A folder's conftest imports those that it uses."""

from functools import cache

import pytest

from helpers import ENROLL, TEST, rows_of
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.data import footage
from vsr_train.data.footage import read_footage
from vsr_train.data.takes import Take
from vsr_train.enrolment import clips as enrolment_clips

_FOOTAGE = {}


def _read_once(video, spec, span=None):
    key = (video.read_bytes() if video.is_file() else video, spec, span)
    if key not in _FOOTAGE:
        _FOOTAGE[key] = read_footage(video, spec, span)
    return _FOOTAGE[key]


@cache
def _takes_of(folder):
    return [
        Take(name, _read_once(folder / name, CropSpec()), spoken_words(text), text=text)
        for name, text in rows_of(folder)
    ]


@pytest.fixture(scope="module", autouse=True)
def crop_each_video_once():
    """Training tests copy the same few clips again and again, and tracking them is the slow part."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(footage, "read_footage", _read_once)
        patch.setattr(enrolment_clips, "read_footage", _read_once)
        yield


@pytest.fixture(scope="session")
def enroll_takes():
    return _takes_of(ENROLL)


@pytest.fixture(scope="session")
def test_takes():
    return _takes_of(TEST)

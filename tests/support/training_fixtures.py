"""Fixtures that need the `train` extra. A folder's conftest imports those that it uses."""

from functools import cache
from pathlib import Path

import pytest

from helpers import ENROLL, TEST, rows_of
from vsr_runtime.enrolment import recordings
from vsr_runtime.enrolment.recordings import Clips
from vsr_runtime.enrolment.run import EnrolmentJob, enroll
from vsr_runtime.progress import quietly
from vsr_runtime.text.labels import read_labels
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.extract import lips_of
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.data import footage
from vsr_train.data.footage import read_footage
from vsr_train.data.training_clip import TrainingClip
from vsr_train.enrolment.learner import TuningLearner
from vsr_train.enrolment.target import find_target

_FOOTAGE = {}


def _once(crop):
    def cached(video, spec, options=FrameOptions()):  # noqa: B008
        if not (isinstance(video, Path) and video.is_file()):
            return crop(video, spec, options)
        key = (crop, video.read_bytes(), spec, options)
        if key not in _FOOTAGE:
            _FOOTAGE[key] = crop(video, spec, options)
        return _FOOTAGE[key]

    return cached


_read_once = _once(read_footage)


@cache
def _takes_of(folder):
    return [
        TrainingClip(name, _read_once(folder / name, CropSpec()), spoken_words(text), text=text)
        for name, text in rows_of(folder)
    ]


@pytest.fixture(scope="module", autouse=True)
def crop_each_video_once():
    """Training tests copy the same few clips again and again, and tracking them is the slow part."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(footage, "read_footage", _read_once)
        patch.setattr(recordings, "lips_of", _once(lips_of))
        yield


@pytest.fixture(scope="session")
def enroll_takes():
    return _takes_of(ENROLL)


@pytest.fixture(scope="session")
def test_takes():
    return _takes_of(TEST)


def enrol(
    folder, out, settings, force=False, on_progress=quietly, text=None, seed=0, own_commands=None, **target
):
    job = EnrolmentJob(
        Clips(*read_labels(folder)),
        TuningLearner(find_target(**target), settings, seed, text),
        own_commands=own_commands,
    )
    return enroll(job, out, force, on_progress)

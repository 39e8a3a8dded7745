"""Fixtures that work on a plain install. The folders that need torch add theirs."""

import os

import numpy as np
import pytest
from hypothesis import settings

from helpers import CLIP
from phrase_fixtures import book, stored, takes, videos  # noqa: F401
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer, extract_lips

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


@pytest.fixture(scope="session")
def small_engine(tmp_path_factory):
    """Exports an engine of a family and precision, once. A test that asks is skipped on a plain install."""
    for module in ("torch", "onnx"):
        pytest.importorskip(module, reason="exporting needs the train extra")
    from small_engines import make_engine

    root = tmp_path_factory.mktemp("engines")
    return lambda family, precision="fp32": make_engine(root, family, precision)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fixtures go to the same process."""
    for item in items:
        shared = [name for name in ("small_engine", "videos") if name in item.fixturenames]
        group = shared[0] if shared else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the processes share the cores; torch reads this when it is imported
        os.environ["OMP_NUM_THREADS"] = "1"

"""What the tests of `vsr-sdk prepare` share."""

import csv
from importlib.util import find_spec
from pathlib import Path

import pytest

_MODELS = find_spec("face_recognition_models")  # not imported, as that needs pkg_resources
FACE_MODEL = _MODELS and Path(_MODELS.origin).parent / "models/dlib_face_recognition_resnet_model_v1.dat"
needs_face_model = pytest.mark.skipif(not FACE_MODEL, reason="the face network comes with the dev extra")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))

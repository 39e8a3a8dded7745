"""Holds our tracker to MediaPipe's own FaceLandmarker, whose model file is not in the repository."""

import numpy as np
import pytest

from helpers import SHARED, needs_real_video, rows_of
from vsr_runtime.vision.face_mesh import LEFT_EYE, LIPS, RIGHT_EYE
from vsr_runtime.vision.landmarks import faces_in
from vsr_runtime.vision.tracker import FaceTracker
from vsr_runtime.vision.video import read_video

mediapipe = pytest.importorskip("mediapipe")


@needs_real_video
def test_our_lips_lie_on_face_landmarkers_and_its_results_read_alike(reader):
    tasks, folder = mediapipe.tasks, SHARED / "grid/s31/enroll"
    frames = list(read_video(folder / rows_of(folder)[0][0]))
    images = [mediapipe.Image(mediapipe.ImageFormat.SRGB, frame) for frame in frames]
    model = tasks.BaseOptions(model_asset_path=str(SHARED / "mediapipe/face_landmarker.task"))
    options = tasks.vision.FaceLandmarkerOptions(model, running_mode=tasks.vision.RunningMode.VIDEO)
    with tasks.vision.FaceLandmarker.create_from_options(options) as landmarker:
        results = [landmarker.detect_for_video(image, 40 * tick) for tick, image in enumerate(images)]
    tracker = FaceTracker()
    ours = np.array([tracker.track(frame).points for frame in frames])
    theirs = np.array([faces_in(result, *frames[0].shape[:2])[0].points for result in results])
    eyes = np.linalg.norm(theirs[0, LEFT_EYE].mean(axis=0) - theirs[0, RIGHT_EYE].mean(axis=0))
    assert np.linalg.norm(ours - theirs, axis=2)[:, LIPS].mean() < 0.04 * eyes
    assert reader.read(images, landmarks=results).text == reader.read(frames).text != ""

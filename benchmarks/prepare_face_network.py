"""Compares our run of dlib's face network, and our alignment, with dlib's own. It needs `dlib` installed."""

import argparse
from pathlib import Path

import dlib
import numpy as np

from vsr_runtime.text.labels import videos_in
from vsr_runtime.vision.tracker import FaceTracker
from vsr_runtime.vision.video import read_video
from vsr_train.preparation.face_chips import chip_of
from vsr_train.preparation.face_network import FaceNetwork

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("videos", type=Path)
parser.add_argument("models", type=Path, help="A folder with dlib's face network and its 5-point predictor.")
parser.add_argument("--faces", type=int, default=20)
arguments = parser.parse_args()

weights = arguments.models / "dlib_face_recognition_resnet_model_v1.dat"
ours, theirs = FaceNetwork(weights), dlib.face_recognition_model_v1(str(weights))
landmarks = dlib.shape_predictor(str(arguments.models / "shape_predictor_5_face_landmarks.dat"))
detect, videos, errors, distances = dlib.get_frontal_face_detector(), videos_in(arguments.videos), [], []
for video in videos[:: max(len(videos) // arguments.faces, 1)]:
    picture = next(read_video(video.path))
    if (face := FaceTracker().track(picture)) and (boxes := detect(picture)):
        chip = dlib.get_face_chip(picture, landmarks(picture, boxes[0]))
        expected = np.array(theirs.compute_face_descriptor(chip))
        on_their_chip, on_our_chip = ours.embed(np.stack([chip, chip_of(picture, face)]))
        errors.append(np.abs(on_their_chip - expected).max())
        distances.append(np.linalg.norm(on_our_chip - expected))
print(f"{len(errors)} faces. On dlib's own chips, the largest difference in a value is {max(errors):.1e}.")
print(f"Aligned by our mesh, they lie {np.median(distances):.2f} from dlib's (at most {max(distances):.2f}).")

"""Our tracking and cropping beside MediaPipe's FaceLandmarker, on the same frames in memory."""

import argparse
import time
from pathlib import Path

import cv2
import mediapipe
import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_sdk import extract_lips

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("model", help="face_landmarker.task")
parser.add_argument("--clips", type=int, default=6)
arguments = parser.parse_args()
vision = mediapipe.tasks.vision
settings = vision.FaceLandmarkerOptions(
    mediapipe.tasks.BaseOptions(model_asset_path=arguments.model), running_mode=vision.RunningMode.VIDEO
)


def at_1080p(frame: Pixels) -> Pixels:
    tall = cv2.resize(frame, (1350, 1080))
    return cv2.copyMakeBorder(tall, 0, 0, 285, 285, cv2.BORDER_REPLICATE)


def milliseconds_a_frame(frames: list[Pixels]) -> tuple[float, float]:
    with vision.FaceLandmarker.create_from_options(settings) as landmarker:
        start = time.perf_counter()
        for tick, frame in enumerate(frames):
            landmarker.detect_for_video(mediapipe.Image(mediapipe.ImageFormat.SRGB, frame), 40 * tick)
        middle = time.perf_counter()
        extract_lips(frames)
        return 1000 * (middle - start) / len(frames), 1000 * (time.perf_counter() - middle) / len(frames)


videos = [list(read_video(clip.path)) for clip in read_labels(arguments.folder)[0][: arguments.clips]]
extract_lips(videos[0])
for name, large in (("as stored", False), ("1080p", True)):
    times = [milliseconds_a_frame(list(map(at_1080p, video)) if large else video) for video in videos]
    theirs, ours = np.median(times, axis=0)
    print(f"{name}: FaceLandmarker {theirs:.2f} ms a frame, ours {ours:.2f} ms: {theirs / ours:.1f}x")

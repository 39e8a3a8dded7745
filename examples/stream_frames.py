"""Push frames as a camera's callback would: python examples/stream_frames.py [VIDEO]"""

import sys
from importlib.resources import files

import cv2

from vsr_sdk import Recognizer, Update


def handle(updates: list[Update]) -> None:
    for update in updates:
        print(f"{update.start:5.2f} s  {update.kind}: {update.text or update.reason or update.message}")


capture = cv2.VideoCapture(
    sys.argv[1] if len(sys.argv) > 1 else str(files("vsr_sdk") / "demo_clips/test/03.mp4")
)
stream = Recognizer().start_stream()
while (frame := capture.read()[1]) is not None:
    handle(stream.push(frame, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000))
handle(stream.close())

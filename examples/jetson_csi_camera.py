"""Read a Jetson's CSI camera: python examples/jetson_csi_camera.py [--prompt alice.npz]

pip's OpenCV has no GStreamer, so the frames come from an appsink, through the system's python3-gi.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress

import gi
import numpy as np

from vsr_sdk import Recognizer, Update

CSI_CAMERA = (
    "nvarguscamerasrc sensor-id=0 ! video/x-raw(memory:NVMM),width=1280,height=720,framerate=30/1 ! nvvidconv"
)
# nvvidconv gives no three-channel format. A reader that falls behind loses the oldest frames.
SINK = "video/x-raw,format=BGRx ! appsink name=frames max-buffers=60 drop=true sync=false"


def camera_frames(source: str) -> Iterator[tuple[np.ndarray, float]]:
    """BGR frames, each with the time in seconds at which it was taken."""
    gi.require_version("Gst", "1.0")
    from gi.repository import Gst

    Gst.init([])
    pipeline = Gst.parse_launch(f"{source} ! {SINK}")
    sink, bus = pipeline.get_by_name("frames"), pipeline.get_bus()
    pipeline.set_state(Gst.State.PLAYING)
    try:
        while not (failure := bus.pop_filtered(Gst.MessageType.ERROR)):
            # With a time limit, so that errors and Ctrl+C are noticed.
            if sample := sink.emit("try-pull-sample", Gst.SECOND // 5):
                buffer, size = sample.get_buffer(), sample.get_caps().get_structure(0)
                pixels = np.frombuffer(buffer.extract_dup(0, buffer.get_size()), np.uint8)
                rows = pixels.reshape(size.get_value("height"), -1, 4)
                yield rows[:, : size.get_value("width"), :3], buffer.pts / Gst.SECOND
            elif sink.get_property("eos") and not bus.have_pending():
                return
        raise SystemExit(f"The camera failed: {failure.parse_error()[0].message}")
    finally:
        pipeline.set_state(Gst.State.NULL)  # or the camera stays taken


def show(updates: list[Update]) -> None:
    for update in updates:
        print(f"{update.start:5.2f} s  {update.kind}: {update.text or update.reason or update.message}")


parser = argparse.ArgumentParser()
parser.add_argument("--engine")
parser.add_argument("--prompt")
parser.add_argument("--source", default=CSI_CAMERA, help="the start of a GStreamer pipeline")
arguments = parser.parse_args()

reader = Recognizer(arguments.engine, arguments.prompt)
reader.warmup()
stream = reader.start_stream(color="bgr")
with suppress(KeyboardInterrupt):
    for frame, seconds in camera_frames(arguments.source):
        show(stream.push(frame, seconds))
show(stream.close())

"""Everything that runs on the device: video, face tracking, lip crops, engines and decoding. No torch."""

import os

VERSION = "0.2.0"

# ONNX Runtime contacts Microsoft from its import alone, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# With these, Windows can take minutes to open a webcam. OpenCV reads the setting as it is imported.
os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")

"""Read a video file, with word times. With no arguments it reads one of the demo's drawn clips."""

import argparse
from importlib.resources import files

from vsr_sdk import Recognizer, VsrError

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video", nargs="?", default=str(files("vsr_sdk") / "demo_clips/test/03.mp4"))
parser.add_argument("--prompt", help="a user's prompt file")
arguments = parser.parse_args()

try:
    result = Recognizer(prompt=arguments.prompt).read(arguments.video)
except VsrError as error:
    raise SystemExit(str(error)) from error

print(result.text)
for word in result.words:
    print(f"{word.start:5.2f} to {word.end:5.2f} s  {word.word:<8} {word.confidence:.0%}")

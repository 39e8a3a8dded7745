"""Enrol a user, then read a clip without and with their prompt. With no arguments, the demo's drawn face."""

import argparse
from importlib.resources import files

from vsr_sdk import Progress, Recognizer, VsrError, enroll


def show(progress: Progress) -> None:
    if progress.note or progress.done % 20 == 0:
        print(progress.note or f"{progress.stage} {progress.done}/{progress.total}")


demo = files("vsr_sdk") / "demo_clips"
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", nargs="?", default=str(demo / "enroll"))
parser.add_argument("video", nargs="?", default=str(demo / "test/03.mp4"))
parser.add_argument("--out", default="alice.npz")
parser.add_argument("--force", action="store_true", help="replace --out")
arguments = parser.parse_args()

try:
    report = enroll(arguments.clips, out=arguments.out, force=arguments.force, on_progress=show)
except VsrError as error:
    raise SystemExit(str(error)) from error

print(f"WER on held-out clips: {report.before.wer} became {report.after.wer}")
base = Recognizer()
print("base:        ", base.read(arguments.video))
print("personalised:", base.with_prompt(report.path).read(arguments.video))

"""Tunes the demo's stored prompt on more drawn clips than the package ships.

    python tools/tune_demo_prompt.py DATA/grid/train SCRATCH

The clips are drawn into SCRATCH, unless it already holds them. None says a sentence of the demo's test/.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np

from draw_demo import DEMO_CLIPS, sentences, write_folder
from vsr_runtime.enrolment.recordings import Clips
from vsr_runtime.enrolment.run import EnrolmentJob, enroll
from vsr_runtime.text.labels import read_labels
from vsr_train.enrolment.learner import TuningLearner
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import TuningSettings

_METHOD = "lora+adapter"  # with LoRA in the front end too, as a drawing looks unlike any face that it knows


def draw(source: Path, speaker: str, count: int, scratch: Path) -> None:
    rng, tested = np.random.default_rng(1), {clip.words for clip in read_labels(DEMO_CLIPS / "test")[0]}
    clips = [clip for clip in read_labels(source)[0] if clip.speaker == speaker and clip.words not in tested]
    shuffled = (clips[index] for index in rng.permutation(len(clips)))
    write_folder(scratch, islice(sentences(shuffled), count), rng, "veryfast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--speaker", default="s1")
    parser.add_argument("--clips", type=int, default=300)
    parser.add_argument("--steps", type=int, default=1200)
    arguments = parser.parse_args()
    if not arguments.scratch.exists():
        draw(arguments.folder, arguments.speaker, arguments.clips, arguments.scratch)
    learner = TuningLearner(find_target(method=_METHOD), TuningSettings(arguments.steps))
    job = EnrolmentJob(Clips(*read_labels(arguments.scratch)), learner)
    report = enroll(job, DEMO_CLIPS / "prompt.npz", force=True)
    print(f"On {report.held_out} held-out clips, WER {report.before.wer} became {report.after.wer}")


if __name__ == "__main__":
    main()

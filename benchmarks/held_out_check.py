"""How often the held-out check refuses honest enrolments, and accepts ones whose labels are shuffled.

Each draw is 10 to 20 clips of one folder. The search for mislabelled clips, which comes first in `enroll`,
is reported apart, so that the check has to stand alone.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.progress import quietly
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.frames import FrameOptions
from vsr_train.data.footage import read_footage
from vsr_train.data.loading import load_takes
from vsr_train.enrolment.held_out_check import check_on_held_out, paired_change
from vsr_train.enrolment.mismatch import find_mismatches
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import Tuner, TuningSettings
from vsr_train.training.validation import base_reading

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="20 labelled clips or more, of one person")
parser.add_argument("--draws", type=int, default=20)
parser.add_argument("--steps", type=int, help="of a whole tuning; by default, the method's own")
arguments = parser.parse_args()

target = find_target()
backbone, network = target.backbone, target.backbone.network
takes, _ = load_takes(
    *read_labels(arguments.folder),
    backbone,
    lambda clip: read_footage(clip.path, network.config.crop, FrameOptions()),
    quietly,
)
base, verifier = base_reading(network), Verifier(target.confidence)
refused = {"honest": 0, "shuffled": 0}
for draw in range(arguments.draws):
    rng = np.random.default_rng(draw)
    honest = [takes[index] for index in rng.permutation(len(takes))[: rng.integers(10, 21)]]
    others = [honest[index] for index in rng.permutation(len(honest))]
    shuffled = [replace(a, words=b.words, text=b.text) for a, b in zip(honest, others, strict=True)]
    for kind, script in (("honest", honest), ("shuffled", shuffled)):
        tuner = Tuner(backbone, target.recipe, TuningSettings(arguments.steps), draw)
        check = check_on_held_out(tuner, script, verifier, [base], lambda _: None)
        refused[kind] += check.refusal is not None
        print(
            f"{kind} {draw}: {len(script)} clips, {len(find_mismatches(script, base, backbone))} named as "
            f"mislabelled, {check.before.score.wer.errors} errors then {check.after.score.wer.errors}, "
            f"change {paired_change(check.before, check.after):+.2f} at strength {check.strength:g}: "
            f"{check.refusal or 'accepted'}",
            flush=True,
        )
for kind, count in refused.items():
    print(f"{kind}: {count} of {arguments.draws} refused")

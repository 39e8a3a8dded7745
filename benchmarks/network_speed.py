"""Each engine's network to its CTC output on 75 frames, beside its backbone in PyTorch, in turns."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import torch

from vsr_runtime.arrays import Pixels
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends.probe import random_tensors
from vsr_runtime.inference.engine import Engine
from vsr_sdk import extract_lips
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_train.backbones.backbone import load_backbone_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("engines", nargs="+", help="of one backbone")
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()

network = load_backbone_of(arguments.engines[0]).network
network.decoder, network.config = None, replace(network.config, decoder=None)
crops = extract_lips(DEMO_CLIPS / "test/03.mp4", network.config.crop).crops
length, shifts = torch.tensor([len(crops)]), count()
jobs: dict[str, Callable[[Pixels], object]] = {
    "PyTorch": lambda clip: network(network.view_of(torch.from_numpy(clip)[None]), length).log_probs
}
for engine in (Engine(name, "cpu") for name in arguments.engines):
    manifest = engine.manifest
    prompt = fill_slots(manifest.slots, random_tensors(manifest.slots, 0.5))
    jobs[f"{manifest.precision}, slots for {manifest.method}"] = partial(engine.graphs.encode, prompt=prompt)

times: dict[str, list[float]] = {name: [] for name in jobs}
for _ in range(arguments.rounds):
    for name, job in jobs.items():
        for run in range(4):
            clip = np.roll(crops, next(shifts), axis=2)  # a large engine remembers frames that it has seen
            start = time.perf_counter()
            job(clip)
            # The first waits for the threads of the job before to fall asleep.
            times[name] += [time.perf_counter() - start] * (run > 0)
for name, own in times.items():
    print(f"{name}: {np.median(own) * 1000:.1f} ms, {np.median(times['PyTorch']) / np.median(own):.2f}x")

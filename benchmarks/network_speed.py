"""Times engines to their CTC output on 75 frames, in turns with what a user could run instead.

That is the same backbone in PyTorch, its plain ONNX export with no slots, and that export under ONNX
Runtime's own quantisation. Static ranges come from the timed clip, which favours them. Engines are timed
with a prompt. Errors are from PyTorch, without one.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.formats.prompt_file import fill_slots, load_prompt
from vsr_runtime.inference.backends.probe import random_tensors
from vsr_runtime.inference.engine import Engine
from vsr_runtime.limits import MAX_FRAMES
from vsr_runtime.onnx_session import load_onnxruntime
from vsr_sdk import extract_lips
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_train.backbones.backbone import load_backbone_of
from vsr_train.networks.lip_reader import LipReader

QUANTISED = ("dynamic", "dynamic-7-bit", "dynamic-uint8", "dynamic-all", "static")
RUNS_A_TURN = 3
Run = Callable[[Pixels], Floats]


@dataclass
class Job:
    name: str
    run: Run
    without_prompt: Run | None = None
    times: list[float] = field(default_factory=list)


class Plain(torch.nn.Module):
    def __init__(self, network: LipReader) -> None:
        super().__init__()
        network.decoder, network.config = None, replace(network.config, decoder=None)
        self.network = network

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        length = torch.full((1,), crops.shape[1])
        log_probs: torch.Tensor = self.network(self.network.view_of(crops), length).log_probs
        return log_probs


def plain_export(module: Plain, crops: Pixels, folder: Path) -> Path:
    if not (path := folder / "plain.onnx").exists():
        axes = ({1: torch.export.Dim("frames", max=MAX_FRAMES)},)
        torch.onnx.export(module, (torch.from_numpy(crops)[None],), path, dynamic_shapes=axes, verbose=False)
    return path


def quantised(plain: Path, setting: str, crops: Pixels) -> Path:
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic, quantize_static

    if (path := plain.with_name(f"{setting}.onnx")).exists():
        return path
    products = ["MatMul", "Gemm"]
    settings: dict[str, dict[str, Any]] = {
        "dynamic": {"op_types_to_quantize": products},
        "dynamic-7-bit": {"op_types_to_quantize": products, "per_channel": True, "reduce_range": True},
        "dynamic-uint8": {"op_types_to_quantize": products, "weight_type": QuantType.QUInt8},
        "dynamic-all": {"weight_type": QuantType.QUInt8},
    }
    if setting in ("dynamic-all", "static"):  # convolutions are quantised only once their norms are folded
        source, plain = plain, plain.with_name("folded.onnx")
        onnx.save(onnx.load(source), plain)  # in one file, as pre-processing loses external weights
        quant_pre_process(plain, plain, skip_symbolic_shape=True)
    if setting in settings:
        quantize_dynamic(plain, path, **settings[setting])
    else:
        reader = SimpleNamespace(get_next=partial(next, iter([{"crops": crops[None]}]), None))
        quantize_static(
            plain, path, reader, per_channel=True, reduce_range=True, activation_type=QuantType.QUInt8
        )
    return path


def onnx_job(name: str, graph: Path) -> Job:
    session = load_onnxruntime().InferenceSession(graph, providers=["CPUExecutionProvider"])
    return Job(name, lambda crops: session.run(None, {"crops": crops[None]})[0][0])


def engine_job(folder: str, prompt: Path | None) -> Job:
    engine = Engine(folder, "cpu")
    manifest = engine.manifest
    user = fill_slots(manifest.slots, random_tensors(manifest.slots, 0.5))
    if prompt:
        user = load_prompt(prompt).graph_inputs(manifest.backbone, manifest.slots)
    return Job(
        f"Engine, {manifest.precision}, slots for {manifest.method}",
        lambda crops: engine.graphs.encode(crops, user).log_probs,
        lambda crops: engine.graphs.encode(crops, fill_slots(manifest.slots, {})).log_probs,
    )


def time_in_turns(jobs: list[Job], crops: Pixels, rounds: int) -> None:
    shifts = count(1)
    for job in jobs * rounds:
        for run in range(1 + RUNS_A_TURN):
            clip = np.roll(crops, next(shifts))  # a large engine caches the frames that it has seen
            start = time.perf_counter()
            job.run(clip)
            if run:  # the first shares the cores with the last job's spinning threads
                job.times.append(time.perf_counter() - start)


def table(jobs: list[Job], peers: list[Job], crops: Pixels) -> Iterator[str]:
    expected = jobs[0].run(crops)
    yield f"| | ms | {' | '.join(f'Against {peer.name}' for peer in peers)} | Error |"
    yield "|---" * (3 + len(peers)) + "|"
    for job in jobs:
        median = np.median(job.times)
        ratios = " | ".join(f"{np.median(peer.times) / median:.2f}x" for peer in peers)
        error = np.sqrt(np.mean(((job.without_prompt or job.run)(crops) - expected) ** 2)) / expected.std()
        yield f"| {job.name} | {1000 * median:.1f} | {ratios} | {error:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="+", help="of one backbone")
    parser.add_argument("--prompt", type=Path, help="by default, random values in every slot")
    parser.add_argument("--plain", type=Path, help="a folder that keeps this backbone's plain exports")
    parser.add_argument("--quantised", nargs="+", choices=QUANTISED, default=["dynamic", "static"])
    parser.add_argument("--rounds", type=int, default=4)
    arguments = parser.parse_args()

    module = Plain(load_backbone_of(arguments.engines[0]).network).eval()
    crops = extract_lips(DEMO_CLIPS / "test/03.mp4", module.network.config.crop).crops
    with TemporaryDirectory() as scratch:
        (folder := arguments.plain or Path(scratch)).mkdir(exist_ok=True)
        plain = plain_export(module, crops, folder)
        floats = [
            Job("PyTorch", lambda clip: module(torch.from_numpy(clip)[None])[0].numpy()),
            onnx_job("Plain export", plain),
        ]
        rounded = [onnx_job(f"Plain, {one}", quantised(plain, one, crops)) for one in arguments.quantised]
        jobs = [*floats, *rounded, *(engine_job(folder, arguments.prompt) for folder in arguments.engines)]
        time_in_turns(jobs, crops, arguments.rounds)
        print("\n".join(table(jobs, [floats[1], *rounded], crops)))


if __name__ == "__main__":
    main()

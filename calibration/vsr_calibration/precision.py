"""Turns float32 graphs into FP16 or INT8 ones, and keeps in float the layers that are too sensitive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from vsr_calibration.drift import Drift, Reference, Sample
from vsr_calibration.fp16 import store_tables_in_fp16, to_fp16
from vsr_calibration.graph_edits import operands, save_model
from vsr_calibration.int8 import to_int8_for_cpu, to_int8_for_tensorrt
from vsr_calibration.layers import Layers
from vsr_calibration.quantisation import coarseness
from vsr_calibration.ranges import Ranges, Watcher
from vsr_runtime.errors import ExportError
from vsr_runtime.formats.manifest import WEIGHTS_SUFFIX, Manifest, Precision, cpu_form
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.progress import OnProgress, Progress

MAX_DIVERGENCE = 0.01
# The shares of each graph's layers that are tried in float, the most sensitive first.
_SHARES_IN_FLOAT = (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4)


@dataclass(frozen=True)
class _Form:
    name: str
    convert: Callable[[ir.Graph, Ranges, set[str | None]], None]
    file_of: Callable[[str], str] = str


_FORMS = {
    "fp16": [_Form("FP16", to_fp16)],
    "int8": [
        _Form("INT8 for the CPU", to_int8_for_cpu, cpu_form),
        _Form("INT8 for TensorRT", to_int8_for_tensorrt),
    ],
}


@dataclass(frozen=True)
class Conversion:
    form: str
    drift: Drift
    layers: int
    in_float: int


def convert(
    source: Path,
    manifest: Manifest,
    out: Path,
    precision: Precision,
    samples: Sequence[Sample],
    on_progress: OnProgress,
) -> list[Conversion]:
    """Writes the graphs of the float32 engine `source` to `out`."""
    forms = _FORMS[precision]
    on_progress(Progress("calibrating", 0, 1 + len(forms)))
    reference, ranges = _watch(source, manifest, samples)
    ranked = [
        _most_sensitive_first(source / name, seen) for name, seen in zip(manifest.graphs, ranges, strict=True)
    ]
    conversions: list[Conversion] = []
    for form in forms:
        on_progress(Progress("calibrating", 1 + len(conversions), 1 + len(forms)))
        paths = [out / form.file_of(name) for name in manifest.graphs]
        for share in _SHARES_IN_FLOAT:
            kept = [set(names[: round(share * len(names))]) for names in ranked]
            for name, path, seen, in_float in zip(manifest.graphs, paths, ranges, kept, strict=True):
                model = ir.load(source / name)
                form.convert(model.graph, seen, in_float)
                store_tables_in_fp16(model.graph)
                path.with_name(path.name + WEIGHTS_SUFFIX).unlink(missing_ok=True)
                save_model(model, path)
            drift = reference.drift(_started(paths, manifest, form))
            if drift.divergence <= MAX_DIVERGENCE:
                conversions.append(Conversion(form.name, drift, sum(map(len, ranked)), sum(map(len, kept))))
                break
        else:
            raise ExportError(
                f"{form.name} strays from float32 by {drift.divergence:.2g} nats, even with most layers "
                f"in float (the limit is {MAX_DIVERGENCE}). Nothing was written. Use a higher precision."
            )
    return conversions


def _started(paths: list[Path], manifest: Manifest, form: _Form) -> Graphs:
    sessions = [CpuSession(path, simulate_int8=form.convert is to_int8_for_tensorrt) for path in paths]
    return Graphs("cpu", sessions, manifest.decoder, manifest.frame_outputs)


def _watch(source: Path, manifest: Manifest, samples: Sequence[Sample]) -> tuple[Reference, list[Ranges]]:
    watchers = [Watcher(source / name, source / f"watched-{name}") for name in manifest.graphs]
    reference = Reference(Graphs("cpu", watchers, manifest.decoder, manifest.frame_outputs), samples)
    return reference, [one.ranges for one in watchers]


def _most_sensitive_first(graph: Path, ranges: Ranges) -> list[str | None]:
    layers = Layers(ir.load(graph).graph).heavy
    return [
        node.name for node in sorted(layers, key=lambda node: -coarseness(ranges[operands(node)[0].name]))
    ]

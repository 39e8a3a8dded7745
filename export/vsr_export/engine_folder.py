"""Writes an engine: the checked graphs, their manifest, the tokenizers and the backbone's model card."""

import gc
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from vsr_calibration.clips import CalibrationClip, read_clips, samples_for, score_on
from vsr_calibration.precision import Conversion, convert
from vsr_export.graph import write_graphs
from vsr_export.halves import write_halves
from vsr_export.kept_calibration import kept_calibration
from vsr_export.parity import check_parity
from vsr_runtime.errors import ExportError
from vsr_runtime.formats.atomic import check_folder_target, folder_draft, write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.manifest import (
    BACK_HALF_FILE,
    CARD_FILE,
    DECODER_FILE,
    FORMAT,
    FRONT_HALF_FILE,
    GRAPH_FILE,
    LLM_TOKENIZER_FILE,
    LM_FILE,
    MANIFEST_FILE,
    PROMPT_TERMS_FILE,
    SUBWORDS_FILE,
    WEIGHTS_SUFFIX,
    Manifest,
    Precision,
    built_in_of,
    cpu_form,
)
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.formats.scores import Score
from vsr_runtime.inference.backends.plan_cache import CACHE_PATTERNS
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.vision.lip_clip import Framing
from vsr_train.backbones.backbone import BUILT_IN_BACKBONES, Backbone, load_backbone
from vsr_train.methods.recipe import Recipe, engine_recipe

_GRAPHS = [form for graph in (GRAPH_FILE, DECODER_FILE, LM_FILE) for form in (graph, cpu_form(graph))]
_ENGINE_FILES = {MANIFEST_FILE, CARD_FILE, SUBWORDS_FILE, LLM_TOKENIZER_FILE, *_GRAPHS}
_ENGINE_FILES |= {graph + WEIGHTS_SUFFIX for graph in _GRAPHS} | {
    FRONT_HALF_FILE,
    BACK_HALF_FILE,
    PROMPT_TERMS_FILE,
    *CACHE_PATTERNS,
}


@dataclass(frozen=True)
class ExportJob:
    backbone: str | os.PathLike[str] | None = None
    method: str | None = None
    """What to make slots for."""
    precision: Precision = "fp32"
    calibrate: Path | None = None
    prompts: Sequence[Path] = ()
    """Real users' prompts, to calibrate with."""


@dataclass(frozen=True)
class ExportReport:
    manifest: Manifest
    difference: float
    """The largest difference of the float32 graphs from PyTorch, in any log-probability."""
    conversions: Sequence[Conversion] = ()
    scores: tuple[Score, Score] | None = None
    """On the calibration clips that have labels: in float32, and as exported."""


def export_engine(
    job: ExportJob, out: Path, force: bool = False, on_progress: OnProgress = quietly
) -> ExportReport:
    if job.precision == "int8" and job.calibrate is None:
        raise ExportError("INT8 takes its ranges from real video. Name a folder of clips with --calibrate.")
    if job.precision == "fp32" and (job.calibrate or job.prompts):
        raise ExportError("float32 needs no calibration. Choose --precision int8 or fp16.")
    check_folder_target(out, _ENGINE_FILES, force)
    source = load_backbone(job.backbone)
    recipe = engine_recipe(source.network, job.method)
    manifest = _manifest(source, recipe, out)
    confidence, note = kept_calibration(out, manifest)
    manifest = replace(manifest, confidence=confidence)
    if note:
        on_progress(Progress("checking", 0, 1, note))
    clips: list[CalibrationClip] = (
        read_clips(job.calibrate, manifest.crop, on_progress) if job.calibrate else []
    )
    samples = samples_for(manifest, clips, list(map(load_prompt, job.prompts)))
    with (
        folder_draft(out, _ENGINE_FILES, force) as draft,
        TemporaryDirectory(dir=draft) as scratch,
        _releasing_weights(),
    ):
        full = draft if job.precision == "fp32" else Path(scratch)
        on_progress(Progress("exporting", 0, 2))
        write_graphs(source.network, recipe, full)
        on_progress(Progress("exporting", 1, 2))
        report = ExportReport(manifest, check_parity(full, source, recipe))
        manifest = _complete(full, manifest, source)
        on_progress(Progress("exporting", 2, 2))
        if full != draft:
            conversions = convert(full, manifest, draft, job.precision, samples, on_progress)
            manifest = _complete(draft, replace(manifest, precision=job.precision), source)
            before, after = score_on(full, clips), score_on(draft, clips)
            report = replace(
                report, conversions=conversions, scores=(before, after) if before and after else None
            )
    return replace(report, manifest=manifest)


@contextmanager
def _releasing_weights() -> Iterator[None]:
    """Windows cannot delete or rename a folder while a file in it is memory-mapped.

    Graphs and sessions map their weights, and outlive their use in reference cycles and tracebacks.
    """
    try:
        yield
    except BaseException as error:
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
    finally:
        gc.collect()


def _path_from(engine: Path, backbone: Path) -> str:
    """Relative, so that the two can move together. Across Windows drives there is only the absolute path."""
    try:
        return Path(os.path.relpath(backbone.resolve(), engine.resolve())).as_posix()
    except ValueError:
        return backbone.resolve().as_posix()


def _manifest(source: Backbone, recipe: Recipe, out: Path) -> Manifest:
    built_in = source.folder.parent == BUILT_IN_BACKBONES
    return Manifest(
        backbone=source.config.backbone,
        backbone_folder=None if built_in else _path_from(out, source.folder),
        crop=source.config.network.crop,
        output=source.config.network.output,
        tokens=source.config.tokens,
        grammar=source.config.grammar,
        method=str(recipe),
        slots=tuple(recipe.slots(source.network)),
        precision="fp32",
        graph_sha256="",
        decoder=source.network.decoder_spec,
        frame_outputs=source.network.frame_outputs,
        words=source.config.words,
        framing=shipped.framing if (shipped := built_in_of(source.config.backbone)) else Framing(),
    )


def _complete(folder: Path, manifest: Manifest, source: Backbone) -> Manifest:
    """Makes an engine of a folder of graphs."""
    if source.tokenizer.model is not None:
        write_file(folder / SUBWORDS_FILE, source.tokenizer.model)
    if source.language_model is not None:
        write_file(folder / LLM_TOKENIZER_FILE, source.language_model.folder / LLM_TOKENIZER_FILE)
    on_cpu = cpu_form(GRAPH_FILE) if (folder / cpu_form(GRAPH_FILE)).exists() else GRAPH_FILE
    reach = source.network.front_end_reach if (folder / (on_cpu + WEIGHTS_SUFFIX)).exists() else None
    if reach is not None:
        write_halves(folder / on_cpu)
    checksums = {path.name: sha256_of(path) for path in sorted(folder.iterdir()) if path.is_file()}
    manifest = replace(
        manifest, graph_sha256=checksums.pop(GRAPH_FILE), files=checksums, front_end_reach=reach
    )
    write_file(folder / MANIFEST_FILE, FORMAT.dump(manifest))
    write_file(folder / CARD_FILE, source.card.encode())
    return manifest

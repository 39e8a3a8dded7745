"""Exporting over an engine, and onto file systems that behave as Windows' do."""

import gc
import ntpath
import os
import shutil
from pathlib import Path

import pytest

from helpers import cli
from vsr_calibration import graph_edits
from vsr_calibration.engine_confidence import store_calibrations
from vsr_export import engine_folder
from vsr_export.engine_folder import ExportJob, export_engine
from vsr_runtime.formats.calibration import Calibration
from vsr_runtime.formats.manifest import built_in_confidence, read_manifest
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_sdk import ExportError
from vsr_train.backbones.backbone import load_backbone, load_backbone_of

FITTED = {"ctc closed": Calibration(sentence=(0.5, 2.0), clips=40)}


@pytest.fixture
def engine(small_engine, tmp_path, monkeypatch):
    """A copy of a small engine. Exporting its backbone again copies the graph, which is slow to trace."""
    source = small_engine("tiny")
    shutil.copytree(source.with_name("backbone"), tmp_path / "backbone")

    def write_graphs(network, recipe, folder):
        graph_edits.save_model(graph_edits.ir.load(source / "model.onnx"), folder / "model.onnx")

    monkeypatch.setattr(engine_folder, "write_graphs", write_graphs)
    monkeypatch.setattr(engine_folder, "check_parity", lambda *_: 0.0)
    return shutil.copytree(source, tmp_path / "engine")


def job(engine, **options):
    return ExportJob(engine.with_name("backbone"), "all", **options)


def test_a_calibration_survives_an_export_of_the_same_backbone(engine):
    store_calibrations(engine, FITTED)
    backbone = engine.with_name("backbone")
    cli(
        "export", "--backbone", backbone, "--method", "all", "--precision", "fp16", "--out", engine, "--force"
    )
    assert (read_manifest(engine).precision, read_manifest(engine).confidence) == ("fp16", FITTED)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_calibration_that_will_be_lost_is_named_before_anything_else(engine, damaged):
    store_calibrations(engine, FITTED)
    if damaged:
        (engine / "manifest.json").write_text("{")
    before = (engine / "manifest.json").read_bytes()

    def stop(progress):
        raise KeyboardInterrupt(progress.note)

    with pytest.raises(KeyboardInterrupt, match=r"calibration .*will be lost"):
        export_engine(ExportJob(precision="int8", calibrate=engine / "clips"), engine, True, stop)
    assert (engine / "manifest.json").read_bytes() == before
    manifest = export_engine(ExportJob(), engine, force=True).manifest
    assert manifest.confidence == built_in_confidence(load_backbone().config.backbone)


def test_an_engine_on_another_drive_finds_its_backbone(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda path, start: ntpath.relpath(f"C:{path}", f"D:{start}"))
        export_engine(job(engine), engine, force=True)
    assert load_backbone_of(engine).folder == engine.with_name("backbone")


@pytest.fixture
def removed_while_open(monkeypatch):
    """The weight files that were open or mapped when they, or their folder, were deleted or renamed."""
    if not Path("/proc/self/maps").exists():
        pytest.skip("needs Linux's /proc")
    found = []

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(path, *rest, **options):
            held = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
            held += [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
            found.extend(one for one in held if one.endswith(".weights") and Path(one).is_relative_to(path))
            return real(path, *rest, **options)

        monkeypatch.setattr(owner, name, watched)

    for owner, name in ((shutil, "rmtree"), (Path, "rename"), (Path, "unlink"), (os, "replace")):
        watch(owner, name)
    monkeypatch.setattr(graph_edits, "LARGE_BYTES", 0)
    gc.disable()  # a collection that happened to run would hide the fault
    yield found
    gc.enable()


def test_no_weights_are_open_when_their_folder_goes(engine, removed_while_open):
    export_engine(job(engine, precision="fp16"), engine, force=True)
    assert (engine / "model.onnx.weights").exists() and not removed_while_open


def test_no_weights_are_open_when_a_failed_export_is_cleared_away(engine, removed_while_open, monkeypatch):
    def fail(folder, *_):
        model, session = graph_edits.ir.load(folder / "model.onnx"), CpuSession(folder / "model.onnx")
        weights = [value.const_value.numpy() for value in model.graph.initializers.values()]
        raise ExportError(f"{len(weights)} weights and {len(session.input_shapes)} inputs")

    monkeypatch.setattr(engine_folder, "check_parity", fail)
    with pytest.raises(ExportError):
        export_engine(job(engine), engine, force=True)
    assert not removed_while_open

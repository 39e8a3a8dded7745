"""An engine of each family of networks in each precision, made once."""

from dataclasses import replace
from functools import cache

import pytest

from small_models import language_model_folder
from small_networks import SMALL, random_backbone
from vsr_calibration import layers
from vsr_calibration.clips import samples_for
from vsr_calibration.precision import convert
from vsr_export import engine_folder
from vsr_runtime.formats.manifest import read_manifest
from vsr_runtime.progress import quietly
from vsr_runtime.text.tokenizer import CHARACTERS, END, Tokenizer
from vsr_train.backbones.backbone import load_backbone, save_backbone
from vsr_train.training.starting_model import with_language_model


@cache
def make_engine(root, family, precision):
    folder = root / f"{family}-{precision}"
    folder.mkdir(exist_ok=True)
    if precision == "fp32":
        job = engine_folder.ExportJob(backbone=_backbone(family, folder), method="all")
        engine_folder.export_engine(job, folder / "engine")
    else:
        convert_engine(make_engine(root, family, "fp32"), precision, folder / "engine")
    return folder / "engine"


def _backbone(family, folder):
    if family != "llm":
        config = SMALL[family]
        tokenizer = Tokenizer([*CHARACTERS, END] if config.decoder else CHARACTERS)
        return random_backbone(folder / "backbone", config, tokenizer, with_lm=bool(config.decoder)).folder
    encoder = random_backbone(folder / "encoder", SMALL["tiny"], Tokenizer())
    model = with_language_model(encoder, str(language_model_folder(folder / "llm")))
    save_backbone(folder / "backbone", model, None, "# Test\n", False)
    return folder / "backbone"


def convert_engine(source, precision, out):
    """What export does after the float32 graphs, which are slow to make."""
    manifest = read_manifest(source)
    out.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers, "_FEWEST_WEIGHTS", 1)
        conversions = convert(source, manifest, out, precision, samples_for(manifest, [], []), quietly)
    backbone = load_backbone(source.with_name("backbone"))
    engine_folder._complete(out, replace(manifest, precision=precision), backbone)
    for watched in source.glob("watched-*"):
        watched.unlink()
    return conversions

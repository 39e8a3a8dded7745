"""Imports an Auto-AVSR checkpoint, and any language model of its, as a backbone."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from vsr_runtime.errors import BackboneError
from vsr_runtime.formats.atomic import check_folder_target
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.headers import BackboneId
from vsr_runtime.progress import OnProgress, Progress, quietly
from vsr_runtime.text.text_file import read_text
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.backbones.auto_avsr_keys import in_new_layout, in_our_shape, our_name
from vsr_train.backbones.backbone import BACKBONE_FILES, Model, save_backbone
from vsr_train.backbones.checkpoint_source import (
    SETTINGS_FILE,
    find_checkpoint,
    load_strictly,
    read_checkpoint,
    renamed,
)
from vsr_train.backbones.espnet_lm import read_lm
from vsr_train.backbones.published import PUBLISHED, WEIGHTS_NAME
from vsr_train.backbones.subword_files import read_subwords
from vsr_train.networks.config import (
    AttentionDecoderConfig,
    BackEndConfig,
    NetworkConfig,
    ResNetConfig,
    View,
)
from vsr_train.networks.lip_reader import LipReader

AUTO_AVSR = NetworkConfig(
    crop=CropSpec(),
    view=View(top=4, left=4, height=88, width=88, shrink=1),
    normalisation="standard",
    front_end=ResNetConfig("swish-resnet"),
    back_end=BackEndConfig("conformer", width=768, layers=12, heads=12, feed_forward=3072),
    decoder=AttentionDecoderConfig(),
)

_LATEST_POSITIONS = re.compile(r'"rel_pos_type"\s*:\s*"latest"')
_VISUAL = "Use a visual one, whose name starts with vsr_."
_USUAL_TERMS = (
    "Auto-AVSR's published checkpoints carry the terms of their training data, "
    "and some are for non-commercial use only."
)


@dataclass(frozen=True)
class ImportReport:
    backbone: BackboneId
    layout: str
    tensors: int
    parameters: int
    lm_parameters: int


def import_checkpoint(
    source: str,
    tokenizer_folder: Path | None,
    out: Path,
    force: bool = False,
    lm: str | None = None,
    on_progress: OnProgress = quietly,
) -> ImportReport:
    """A published model's name brings its own tokenizer and language model, unless others are given."""
    check_folder_target(out, BACKBONE_FILES, force)
    # What the user brings is read first, so that a mistake there does not wait for a download.
    tokenizer = None if tokenizer_folder is None else read_subwords(tokenizer_folder)
    lm_path = None if lm is None else find_checkpoint(lm)
    external_lm = None if lm_path is None else read_lm(lm_path)
    if published := PUBLISHED.get(source):
        on_progress(Progress("checking", 0, 1, published.terms))
        tokenizer = tokenizer or read_subwords(published.tokenizer.fetch(on_progress))
        lm_path = lm_path or published.lm.fetch(on_progress) / WEIGHTS_NAME
        external_lm = external_lm or read_lm(lm_path)
        path = published.checkpoint.fetch(on_progress) / WEIGHTS_NAME
    elif tokenizer is None:
        raise BackboneError(
            f"{source}: a checkpoint needs its tokenizer. Name Auto-AVSR's folder spm/unigram with "
            f"--tokenizer, or import a published model by its name: {', '.join(PUBLISHED)}."
        )
    else:
        path = find_checkpoint(source)
    on_progress(Progress("importing", 0, 1))
    network, layout = _read_network(path)
    _check_tokens(tokenizer, network.head, path)
    if external_lm and lm_path and network.decoder:
        _check_tokens(tokenizer, external_lm.network.head, lm_path)
        network.decoder.fuse_with(external_lm)
    parameters = sum(weight.numel() for weight in network.parameters())
    terms = published.terms if published else _USUAL_TERMS
    card = _card(out.resolve().name, path, lm_path, layout, parameters, terms)
    identity = save_backbone(out, Model(network, tokenizer, None), None, card, force, exact=True)
    return ImportReport(
        backbone=identity,
        layout=layout,
        tensors=len(network.state_dict()),
        parameters=parameters,
        lm_parameters=sum(one.numel() for one in external_lm.network.parameters()) if external_lm else 0,
    )


def _read_network(path: Path) -> tuple[LipReader, str]:
    """And its key layout."""
    stored = read_checkpoint(path)
    _check_kind(stored, path)
    layout = "old" if any(in_new_layout(key) != key for key in stored) else "new"
    if layout == "old":
        _check_positions(path.with_name(SETTINGS_FILE))
    weights = renamed(stored, lambda key: our_name(in_new_layout(key)), path)
    weights = {name: in_our_shape(name, weight) for name, weight in weights.items()}
    try:
        with torch.device("meta"):
            network = LipReader(_sizes(weights), len(weights["head.weight"]))
    except (KeyError, ValueError, TypeError, ZeroDivisionError) as error:
        raise BackboneError(
            f"{path}: the checkpoint lacks a part of Auto-AVSR's network ({error})."
        ) from error
    load_strictly(network, weights, path)
    return network, layout


def _check_tokens(tokenizer: Tokenizer, head: nn.Linear, path: Path) -> None:
    if head.out_features != len(tokenizer):
        raise BackboneError(
            f"{path}: the tokenizer has {len(tokenizer):,} tokens, and the checkpoint writes "
            f"{head.out_features:,}. Use the tokenizer that it was trained with."
        )


def _check_kind(stored: dict[str, Tensor], path: Path) -> None:
    if any(key.startswith(("aux_", "fusion.")) for key in stored):
        raise BackboneError(f"{path}: this is an audio-visual checkpoint, which needs sound. {_VISUAL}")
    front = [weight for key, weight in stored.items() if in_new_layout(key).startswith("frontend.")]
    if any(weight.ndim == 3 for weight in front):
        raise BackboneError(f"{path}: this is an audio checkpoint, which reads sound and not lips. {_VISUAL}")
    if "embed.weight" in stored and "decoder.weight" in stored:
        raise BackboneError(f"{path}: this is a language model. Name it with --lm, beside a checkpoint.")
    if not any(weight.ndim == 5 for weight in front):
        raise BackboneError(f"{path}: this is not an Auto-AVSR checkpoint: it has no visual front end.")


def _check_positions(settings: Path) -> None:
    """An earlier scheme has the same shapes, and would be read wrongly without any error."""
    if settings.is_file() and not _LATEST_POSITIONS.search(read_text(settings, BackboneError)):
        raise BackboneError(
            f'{settings}: it lacks "rel_pos_type": "latest", so the checkpoint may use an earlier position '
            "scheme that vsr-sdk does not have. Use a later checkpoint, or move this file if it is another's."
        )


def _sizes(weights: dict[str, Tensor]) -> NetworkConfig:
    def count(stack: str) -> int:
        return len({name.removeprefix(stack).split(".")[1] for name in weights if name.startswith(stack)})

    stages = [
        len(weights[f"front_end.blocks.{i}.conv1.weight"]) for i in range(0, count("front_end.blocks"), 2)
    ]
    heads, head_width = weights["back_end.blocks.0.attention.content_bias"].shape
    inner = len(weights["back_end.blocks.0.opening.expand.weight"])
    if not stages or not count("decoder.layers"):
        raise ValueError("its ResNet or its decoder")
    return replace(
        AUTO_AVSR,
        front_end=ResNetConfig("swish-resnet", tuple(stages)),
        back_end=BackEndConfig(
            kind="conformer",
            width=heads * head_width,
            layers=count("back_end.blocks"),
            heads=heads,
            feed_forward=inner,
        ),
        decoder=AttentionDecoderConfig(layers=count("decoder.layers")),
    )


def _card(name: str, path: Path, lm: Path | None, layout: str, parameters: int, terms: str) -> str:
    lm_lines = f"- Language model: `{lm.name}`.\n- Its SHA-256: `{sha256_of(lm)}`.\n" if lm else ""
    return (
        f"# {name}\n\n"
        f"An open-vocabulary lip reader of {parameters:,} parameters in the design of Auto-AVSR "
        "(Ma et al., 2023), made by `vsr-sdk import`.\n\n"
        f"- Checkpoint: `{path.name}`, in the {layout} key layout.\n"
        f"- Its SHA-256: `{sha256_of(path)}`.\n{lm_lines}\n"
        "## Licence\n\n"
        "vsr-sdk grants nothing on these weights. **Their terms are yours to check** before you use or share "
        f"this backbone, an engine made from it, or a prompt. {terms}\n"
    )

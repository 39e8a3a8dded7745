"""Imports an Auto-AVSR checkpoint as a backbone."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from vsr_runtime.errors import BackboneError
from vsr_runtime.formats.atomic import check_folder_target
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.headers import BackboneId
from vsr_runtime.text.text_file import read_text
from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.backbones.auto_avsr_keys import in_new_layout, in_our_shape, our_name
from vsr_train.backbones.backbone import BACKBONE_FILES, Model, save_backbone
from vsr_train.backbones.checkpoint_source import SETTINGS_FILE, find_checkpoint, read_checkpoint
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


@dataclass(frozen=True)
class ImportReport:
    backbone: BackboneId
    layout: str
    tensors: int
    parameters: int


def import_checkpoint(source: str, tokenizer_folder: Path, out: Path, force: bool = False) -> ImportReport:
    check_folder_target(out, BACKBONE_FILES, force)
    tokenizer, path = read_subwords(tokenizer_folder), find_checkpoint(source)
    stored = read_checkpoint(path)
    layout = "old" if any(in_new_layout(key) != key for key in stored) else "new"
    _check_kind(stored, path)
    if layout == "old":
        _check_positions(path.with_name(SETTINGS_FILE))
    weights = _renamed(stored, path)
    try:
        with torch.device("meta"):
            network = LipReader(_sizes(weights), len(weights["head.weight"]))
    except (KeyError, ValueError, TypeError, ZeroDivisionError) as error:
        raise BackboneError(
            f"{path}: the checkpoint lacks a part of Auto-AVSR's network ({error})."
        ) from error
    _check_complete(weights, network, path)
    if network.head.out_features != len(tokenizer):
        raise BackboneError(
            f"{tokenizer_folder}: this tokenizer has {len(tokenizer):,} tokens, and the checkpoint writes "
            f"{network.head.out_features:,}. Use the tokenizer that it was trained with."
        )
    network.load_state_dict(weights, assign=True)
    parameters = sum(weight.numel() for weight in network.parameters())
    card = _card(out.resolve().name, path, layout, parameters)
    identity = save_backbone(out, Model(network, tokenizer, None), None, card, force, exact=True)
    return ImportReport(backbone=identity, layout=layout, tensors=len(weights), parameters=parameters)


def _check_kind(stored: dict[str, Tensor], path: Path) -> None:
    if any(key.startswith(("aux_", "fusion.")) for key in stored):
        raise BackboneError(f"{path}: this is an audio-visual checkpoint, which needs sound. {_VISUAL}")
    front = [weight for key, weight in stored.items() if in_new_layout(key).startswith("frontend.")]
    if any(weight.ndim == 3 for weight in front):
        raise BackboneError(f"{path}: this is an audio checkpoint, which reads sound and not lips. {_VISUAL}")
    if not any(weight.ndim == 5 for weight in front):
        raise BackboneError(f"{path}: this is not an Auto-AVSR checkpoint: it has no visual front end.")


def _check_positions(settings: Path) -> None:
    """An earlier scheme has the same shapes, and would be read wrongly without any error."""
    if settings.is_file() and not _LATEST_POSITIONS.search(read_text(settings, BackboneError)):
        raise BackboneError(
            f'{settings}: it lacks "rel_pos_type": "latest", so the checkpoint may use an earlier position '
            "scheme that vsr-sdk does not have. Use a later checkpoint, or move this file if it is another's."
        )


def _renamed(stored: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    weights = {}
    for key, weight in stored.items():
        name = our_name(in_new_layout(key))
        if name is None or name in weights:
            raise BackboneError(f"{path}: {key} has no place in Auto-AVSR's network. Is it another model?")
        if not weight.isfinite().all():
            raise BackboneError(f"{path}: {key} holds NaN or infinite values. Download it again.")
        # A copy, because tensors that shared memory in the file cannot be stored again.
        kind = torch.float32 if weight.is_floating_point() else weight.dtype
        weights[name] = in_our_shape(name, weight.detach()).to(kind, copy=True)
    return weights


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


def _check_complete(weights: dict[str, Tensor], network: LipReader, path: Path) -> None:
    def refuse(problem: str, names: Iterable[str]) -> None:
        if found := sorted(names):
            raise BackboneError(
                f"{path}: {len(found)} tensors are {problem}, such as {found[0]}. Is it another model?"
            )

    wanted = network.state_dict()
    refuse("missing", wanted.keys() - weights.keys())
    refuse("left over", weights.keys() - wanted.keys())
    refuse("of the wrong shape", (name for name in wanted if weights[name].shape != wanted[name].shape))


def _card(name: str, path: Path, layout: str, parameters: int) -> str:
    return (
        f"# {name}\n\n"
        f"An open-vocabulary lip reader of {parameters:,} parameters in the design of Auto-AVSR "
        "(Ma et al., 2023), made by `vsr-sdk import`.\n\n"
        f"- Checkpoint: `{path.name}`, in the {layout} key layout.\n"
        f"- Its SHA-256: `{sha256_of(path)}`.\n\n"
        "## Licence\n\n"
        "vsr-sdk grants nothing on these weights. **Their terms are yours to check** before you use or share "
        "this backbone, an engine made from it, or a prompt. Auto-AVSR's published checkpoints carry the "
        "terms of their training data, and some are for non-commercial use only.\n"
    )

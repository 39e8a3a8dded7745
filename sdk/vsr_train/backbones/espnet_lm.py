"""Reads an ESPnet Transformer language model, such as Auto-AVSR's lm_en_subword."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vsr_runtime.errors import BackboneError
from vsr_runtime.text.text_file import read_text
from vsr_train.backbones.auto_avsr_keys import our_lm_name
from vsr_train.backbones.backbone import frozen_lm
from vsr_train.backbones.checkpoint_source import SETTINGS_FILE, load_strictly, read_checkpoint, renamed
from vsr_train.networks.config import TransformerLmConfig
from vsr_train.networks.transformer_lm import ExternalLm, TransformerLm


def read_lm(path: Path) -> ExternalLm:
    stored = read_checkpoint(path)
    try:
        tokens, embedding = stored["embed.weight"].shape
        feed_forward, width = stored["encoder.encoders.0.feed_forward.w_1.weight"].shape
    except (KeyError, ValueError) as error:
        raise BackboneError(
            f"{path}: this is not an ESPnet Transformer language model. Use one such as lm_en_subword."
        ) from error
    weights = renamed(stored, our_lm_name, path)
    layers = len({name.split(".")[1] for name in weights if name.startswith("layers.")})
    sizes = TransformerLmConfig(embedding=embedding, width=width, layers=layers, feed_forward=feed_forward)
    with torch.device("meta"):
        network = TransformerLm(_with_settings(sizes, path), tokens)
    load_strictly(network, weights, path)
    return frozen_lm(network)


def _with_settings(sizes: TransformerLmConfig, path: Path) -> TransformerLmConfig:
    """The weights show neither the heads nor the positions, and a wrong guess would raise no error."""
    files = (path.with_suffix(".json"), path.with_name(SETTINGS_FILE))
    for file in filter(Path.is_file, files):
        if (settings := _read_settings(file)) is None:
            continue
        if settings.get("pos_enc") != "none":
            raise BackboneError(
                f'{file}: it lacks "pos_enc": "none", and vsr-sdk fuses only language models without '
                "positional encoding. Use one such as lm_en_subword."
            )
        heads = settings.get("head")
        if not (type(heads) is int and heads > 0 and sizes.width % heads == 0):
            raise BackboneError(f'{file}: "head" must divide the width of {sizes.width}, and is {heads!r}.')
        return replace(sizes, heads=heads)
    if sizes != TransformerLmConfig():
        raise BackboneError(
            f"{path}: this is not lm_en_subword, so its settings are needed. "
            f"Put its {SETTINGS_FILE} beside it, as {files[0].name}."
        )
    return sizes


def _read_settings(file: Path) -> dict[str, Any] | None:
    """None for a lip reader's settings, which are a list and may lie in the same folder."""
    try:
        settings = json.loads(read_text(file, BackboneError))
    except (ValueError, RecursionError) as error:
        raise BackboneError(f"{file}: this is not valid JSON. Download it again.") from error
    return settings if isinstance(settings, dict) else None

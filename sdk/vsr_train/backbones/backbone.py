"""A backbone folder: the frozen network, and all that is needed to use it."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from vsr_runtime.decoding.decoder import Decoder, DecoderConfig, decoder_for
from vsr_runtime.errors import BackboneError
from vsr_runtime.formats.atomic import write_folder
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.headers import BackboneId, Format
from vsr_runtime.formats.manifest import CARD_FILE, DEFAULT_MODEL, SUBWORDS_FILE, find_engine, read_manifest
from vsr_runtime.phrases.decoding_graph import Lexicon
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import BaseTokenizer, Tokenizer, open_tokenizer
from vsr_train.backbones.language_models import LanguageModel, open_language_model
from vsr_train.networks.config import LanguageModelConfig, NetworkConfig, TransformerLmConfig
from vsr_train.networks.lip_reader import LipReader, load_own_weights, own_weights
from vsr_train.networks.transformer_lm import ExternalLm, TransformerLm

BUILT_IN_BACKBONES = Path(__file__).with_name("built_in")
CONFIG_FILE, WEIGHTS_FILE, LM_WEIGHTS_FILE = "config.json", "weights.safetensors", "lm.safetensors"
LANGUAGE_MODEL_FOLDER = "language-model"
_COMPUTING = (".model", ".json", ".safetensors")
BACKBONE_FILES = {CONFIG_FILE, WEIGHTS_FILE, LM_WEIGHTS_FILE, CARD_FILE, SUBWORDS_FILE, LANGUAGE_MODEL_FOLDER}


@dataclass(frozen=True)
class StoredLm:
    """An external language model. It is outside the backbone's fingerprint, as no prompt depends on it."""

    network: TransformerLmConfig
    fingerprint: str


@dataclass(frozen=True)
class BackboneConfig:
    backbone: BackboneId
    tokens: tuple[str, ...]
    grammar: str | None
    network: NetworkConfig
    words: tuple[str, ...] | None = None
    """All that it learned, where those are too few for it to read others."""
    external_lm: StoredLm | None = None


FORMAT = Format(kind="backbone", version=2, header=BackboneConfig, error=BackboneError)


@dataclass(frozen=True)
class Model:
    """A network, and the tokens that it writes."""

    network: LipReader
    tokenizer: Tokenizer
    language_model: LanguageModel | None

    @property
    def text_tokenizer(self) -> BaseTokenizer:
        """The decoder's tokens."""
        return self.tokenizer if self.language_model is None else self.language_model.tokenizer

    def decoder(self, grammar: Grammar | None, ngrams: Mapping[str, int] | None = None) -> Decoder:
        return decoder_for(
            self.network.config.output, self.tokenizer, grammar, self.lexicon.decoder_config, ngrams
        )

    @property
    def lexicon(self) -> Lexicon:
        """Any word that can be spelled, since tuning may teach it."""
        search = (
            DecoderConfig(spec.kind, self.text_tokenizer) if (spec := self.network.decoder_spec) else None
        )
        return Lexicon(self.network.config.output, self.tokenizer, search, words=None)


@dataclass(frozen=True)
class Backbone(Model):
    config: BackboneConfig
    card: str
    folder: Path

    @cached_property
    def grammar(self) -> Grammar | None:
        return None if self.config.grammar is None else Grammar(self.config.grammar)


def save_backbone(
    folder: Path,
    model: Model,
    grammar: str | None,
    card: str,
    force: bool,
    exact: bool = False,
    words: tuple[str, ...] | None = None,
) -> BackboneId:
    """Unless `exact`, weights are stored in float16, which halves the folder and changes no reading."""
    weights = {
        key: (tensor if exact or tensor.ndim <= 1 else tensor.half()).detach().cpu().contiguous()
        for key, tensor in own_weights(model.network).items()
    }
    tokens, settings = model.tokenizer.tokens, model.network.config
    parts = _parts(model.tokenizer, model.language_model)
    identity = BackboneId(folder.resolve().name, _fingerprint(weights, tokens, settings, parts))
    config = BackboneConfig(backbone=identity, tokens=tokens, grammar=grammar, network=settings, words=words)
    if lm := model.network.external_lm:
        config = replace(config, external_lm=StoredLm(lm.network.config, lm.fingerprint))
        parts[LM_WEIGHTS_FILE] = safetensors.torch.save(lm.network.state_dict())
    files = {
        CONFIG_FILE: FORMAT.dump(config),
        WEIGHTS_FILE: safetensors.torch.save(weights),
        CARD_FILE: card.encode(),
    }
    write_folder(folder, {**files, **parts}, BACKBONE_FILES, force)
    return identity


def load_backbone(backbone: str | os.PathLike[str] | None = None) -> Backbone:
    """The network comes frozen, in evaluation mode."""
    folder = _find(DEFAULT_MODEL if backbone is None else backbone)
    try:
        config = FORMAT.read(folder / CONFIG_FILE, folder)
        weights = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
        card = (folder / CARD_FILE).read_text(encoding="utf-8")
        subwords = (folder / SUBWORDS_FILE).read_bytes() if (folder / SUBWORDS_FILE).exists() else None
    except (OSError, SafetensorError, UnicodeDecodeError) as error:
        raise FORMAT.damaged(folder, str(error)) from error
    tokenizer, llm = open_tokenizer(config.tokens, subwords), None
    if isinstance(config.network.decoder, LanguageModelConfig):
        llm = open_language_model(folder / LANGUAGE_MODEL_FOLDER)
    actual = _fingerprint(weights, config.tokens, config.network, _parts(tokenizer, llm))
    if actual != config.backbone.fingerprint:
        raise FORMAT.damaged(folder, "its weights and settings do not match its fingerprint")
    with torch.random.fork_rng(devices=[]):
        network = LipReader(config.network, len(config.tokens), llm and llm.network)
    try:
        load_own_weights(network, weights)
    except RuntimeError as error:
        raise FORMAT.damaged(folder, f"{CONFIG_FILE} does not describe its weights") from error
    if config.external_lm and network.decoder:
        network.decoder.fuse_with(_load_lm(folder, config.external_lm, len(config.tokens)))
    return Backbone(
        network=network.eval().requires_grad_(False),
        tokenizer=tokenizer,
        language_model=llm,
        config=config,
        card=card,
        folder=folder,
    )


def frozen_lm(network: TransformerLm) -> ExternalLm:
    fingerprint = _digest([network.config.heads], network.state_dict())
    return ExternalLm(network.eval().requires_grad_(False), fingerprint)


def _load_lm(folder: Path, stored: StoredLm, tokens: int) -> ExternalLm:
    with torch.device("meta"):
        network = TransformerLm(stored.network, tokens)
    try:
        network.load_state_dict(safetensors.torch.load((folder / LM_WEIGHTS_FILE).read_bytes()), assign=True)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise FORMAT.damaged(folder, f"{LM_WEIGHTS_FILE} is missing, truncated or another model's") from error
    if (lm := frozen_lm(network)).fingerprint != stored.fingerprint:
        raise FORMAT.damaged(folder, f"{LM_WEIGHTS_FILE} does not match its fingerprint")
    return lm


def load_backbone_of(
    engine: str | os.PathLike[str], moved_to: str | os.PathLike[str] | None = None
) -> Backbone:
    folder = find_engine(engine)
    manifest = read_manifest(folder)
    source = moved_to or (
        manifest.backbone.name
        if manifest.backbone_folder is None
        else folder.resolve() / manifest.backbone_folder
    )
    remedy = f"Name the folder of {manifest.backbone} with --backbone."
    try:
        backbone = load_backbone(source)
    except BackboneError as error:
        raise BackboneError(f"{engine}: this engine's backbone is not at {source}. {remedy}") from error
    if backbone.config.backbone.fingerprint != manifest.backbone.fingerprint:
        raise BackboneError(
            f"{engine}: the backbone at {source} is not the one that it was exported from. {remedy}"
        )
    return backbone


def _find(backbone: str | os.PathLike[str]) -> Path:
    built_in = sorted(folder.name for folder in BUILT_IN_BACKBONES.iterdir())
    folder = BUILT_IN_BACKBONES / backbone if backbone in built_in else Path(backbone)
    if not (folder / CONFIG_FILE).is_file():
        raise BackboneError(
            f"{backbone}: there is no backbone here. Name a folder that `vsr-sdk train` or `import` wrote, "
            f"or a built-in backbone: {', '.join(built_in)}."
        )
    return folder


def _parts(tokenizer: Tokenizer, llm: LanguageModel | None) -> dict[str, bytes | Path]:
    """The files that are kept in their own formats."""
    parts: dict[str, bytes | Path] = {} if tokenizer.model is None else {SUBWORDS_FILE: tokenizer.model}
    return parts | {f"{LANGUAGE_MODEL_FOLDER}/{path.name}": path for path in (llm.files if llm else [])}


def _fingerprint(
    weights: dict[str, Tensor],
    tokens: tuple[str, ...],
    network: NetworkConfig,
    parts: dict[str, bytes | Path],
) -> str:
    # Stored prompts depend on this value. Fields are named one by one, so that new ones cannot change it.
    crop, view, back_end = network.crop, network.view, network.back_end
    settings = [
        [tokens, crop.shape, crop.geometry, network.normalisation, network.output],
        [view.top, view.left, view.height, view.width, view.shrink],
        [network.front_end.kind, back_end.kind, back_end.heads],
    ]
    if isinstance(llm := network.decoder, LanguageModelConfig):
        settings.append([llm.instruction, llm.cue, llm.end, llm.frames_per_token])
    settings += [[name, sha256_of(part)] for name, part in sorted(parts.items()) if name.endswith(_COMPUTING)]
    return _digest(settings, weights)


def _digest(settings: object, weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(settings).encode())
    for key, tensor in sorted(weights.items()):
        digest.update(f"{key}{list(tensor.shape)}".encode() + tensor.float().numpy().tobytes())
    return digest.hexdigest()

"""The facts about a stored prompt, engine or backbone."""

import json
from pathlib import Path
from typing import Any

from vsr_runtime import extras
from vsr_runtime.formats import manifest, prompt_file
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.inference.engine import Engine

TENSOR_LISTS = ("tensors", "slots")
"""The facts that map each tensor's name to its shape."""


def describe(target: str) -> dict[str, Any]:
    """Opens the artefact in full, so a damaged one raises. What a user asks first comes first."""
    path = Path(target)
    if path.is_file() or path.suffix == ".npz":
        return _prompt(path)
    if (path / "config.json").is_file():
        return _backbone(path)
    return _engine(target)


def _prompt(path: Path) -> dict[str, Any]:
    prompt = prompt_file.load_prompt(path)
    header, enrolment = prompt.header, prompt.header.enrolment
    return {
        "kind": "prompt",
        "backbone": header.backbone.name,
        "enrolment": enrolment
        and {
            "clips": enrolment.clips,
            "seconds": enrolment.seconds,
            "held out": enrolment.held_out,
            "WER before": str(enrolment.before.wer),
            "WER after": str(enrolment.after.wer),
        },
        "phrases": list(header.phrases) or None,
        "takes": header.takes and len(header.takes.takes),
        "grammar": _rules(header.grammar),
        "words and sequences": len(header.habits) if header.habits else None,
        "confidence": _calibrated(header.confidence or {}) or None,
        "method": header.method,
        "bytes": path.stat().st_size,
        "format version": prompt_file.stored_version(path),
        "written": header.written_by and f"by vsr-sdk {header.written_by} on {header.written_on}",
        "fingerprint": header.backbone.fingerprint,
        "tensors": {name: tensor.shape for name, tensor in prompt.tensors.items()},
    }


def _engine(target: str) -> dict[str, Any]:
    engine = Engine(target, "cpu")
    facts = engine.manifest
    return {
        "kind": "engine",
        "backbone": facts.backbone.name,
        "precision": facts.precision,
        "grammar": _rules(facts.grammar),
        "confidence": _calibrated(facts.confidence) or "never calibrated: run `vsr-sdk calibrate`",
        "method": facts.method,
        "model card": str(engine.folder / manifest.CARD_FILE),
        "decoder": facts.decoder and facts.decoder.kind,
        "language model": facts.decoder and facts.decoder.lm and facts.decoder.lm.fingerprint,
        "crop": str(facts.crop),
        "tokens": len(facts.tokens),
        "format version": _stored_version(engine.folder / manifest.MANIFEST_FILE),
        "fingerprint": facts.backbone.fingerprint,
        "slots": {slot.name: slot.shape for slot in facts.slots},
    }


def _backbone(path: Path) -> dict[str, Any]:
    extras.require("train", "Opening a backbone")
    from vsr_train.backbones.backbone import CONFIG_FILE, load_backbone

    backbone = load_backbone(path)
    return {
        "kind": "backbone",
        "backbone": backbone.config.backbone.name,
        "parameters": sum(weight.numel() for weight in backbone.network.parameters()),
        "grammar": _rules(backbone.config.grammar),
        "model card": str(path / manifest.CARD_FILE),
        "decoder": backbone.network.decoder_spec and backbone.network.decoder_spec.kind,
        "language model": backbone.config.external_lm and backbone.config.external_lm.fingerprint,
        "crop": str(backbone.config.network.crop),
        "tokens": len(backbone.config.tokens),
        "format version": _stored_version(backbone.folder / CONFIG_FILE),
        "fingerprint": backbone.config.backbone.fingerprint,
    }


def _stored_version(header: Path) -> int:
    return int(json.loads(header.read_bytes())["version"])


def _rules(grammar: str | None) -> list[str] | None:
    return None if grammar is None else grammar.strip().splitlines()


def _calibrated(calibrations: Calibrations) -> dict[str, str]:
    return {mode: f"calibrated on {one.clips} clips" for mode, one in calibrations.items()}

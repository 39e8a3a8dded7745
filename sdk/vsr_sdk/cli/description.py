"""The facts about a stored prompt, engine or backbone."""

from pathlib import Path
from typing import Any

from vsr_runtime import extras
from vsr_runtime.formats import manifest, prompt_file
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.inference.engine import Engine


def describe(target: str) -> dict[str, Any]:
    """Opens the artefact in full, so a damaged one raises."""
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
        "format version": prompt_file.FORMAT.version,
        "backbone": header.backbone.name,
        "fingerprint": header.backbone.fingerprint,
        "method": header.method,
        "bytes": path.stat().st_size,
        "tensors": {name: tensor.shape for name, tensor in prompt.tensors.items()},
        "enrolment": {
            "clips": enrolment.clips,
            "seconds": enrolment.seconds,
            "held out": enrolment.held_out,
            "WER before": str(enrolment.before.wer),
            "WER after": str(enrolment.after.wer),
        },
        "phrases": list(header.phrases) or None,
        "grammar": _rules(header.grammar),
        "words and sequences": len(header.habits) if header.habits else None,
        "confidence": _calibrated(header.confidence or {}) or None,
    }


def _engine(target: str) -> dict[str, Any]:
    engine = Engine(target, "cpu")
    facts = engine.manifest
    return {
        "kind": "engine",
        "format version": manifest.FORMAT.version,
        "backbone": facts.backbone.name,
        "fingerprint": facts.backbone.fingerprint,
        "precision": facts.precision,
        "crop": str(facts.crop),
        "tokens": len(facts.tokens),
        "decoder": facts.decoder and facts.decoder.kind,
        "confidence": _calibrated(facts.confidence) or "never calibrated: run `vsr-sdk calibrate`",
        "method": facts.method,
        "slots": {slot.name: slot.shape for slot in facts.slots},
        "grammar": _rules(facts.grammar),
        "model card": str(engine.folder / manifest.CARD_FILE),
    }


def _backbone(path: Path) -> dict[str, Any]:
    extras.require("train", "Opening a backbone")
    from vsr_train.backbones.backbone import FORMAT, load_backbone

    backbone = load_backbone(path)
    return {
        "kind": "backbone",
        "format version": FORMAT.version,
        "backbone": backbone.config.backbone.name,
        "fingerprint": backbone.config.backbone.fingerprint,
        "parameters": sum(weight.numel() for weight in backbone.network.parameters()),
        "crop": str(backbone.config.network.crop),
        "tokens": len(backbone.config.tokens),
        "decoder": backbone.network.decoder_spec and backbone.network.decoder_spec.kind,
        "grammar": _rules(backbone.config.grammar),
        "model card": str(path / manifest.CARD_FILE),
    }


def _rules(grammar: str | None) -> list[str] | None:
    return None if grammar is None else grammar.strip().splitlines()


def _calibrated(calibrations: Calibrations) -> dict[str, str]:
    return {mode: f"calibrated on {one.clips} clips" for mode, one in calibrations.items()}

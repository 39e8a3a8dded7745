"""Carries the verifier's calibration over from the engine that an export replaces."""

from pathlib import Path

from vsr_runtime.errors import EngineError
from vsr_runtime.formats.calibration import Calibrations, overlaid
from vsr_runtime.formats.manifest import MANIFEST_FILE, Manifest, built_in_confidence, read_manifest

_REMEDY = "To keep it, stop now and choose another --out. Otherwise run `vsr-sdk calibrate` afterwards."


def kept_calibration(out: Path, new: Manifest) -> tuple[Calibrations, str | None]:
    """The new engine's calibration, and what to tell the user before the export starts.

    A calibration describes a backbone's scores, so it holds for any slots and precision.
    """
    default = built_in_confidence(new.backbone)
    if not (out / MANIFEST_FILE).exists():
        return default, None
    try:
        old = read_manifest(out)
    except EngineError:
        return (
            default,
            f"{out}: its manifest cannot be read, so any calibration in it will be lost. {_REMEDY}",
        )
    shipped = built_in_confidence(old.backbone)
    fitted = {mode: own for mode, own in old.confidence.items() if own != shipped.get(mode)}
    if not fitted:
        return default, None
    if old.backbone.fingerprint != new.backbone.fingerprint:
        return default, f"{out}: its calibration is for {old.backbone}, and will be lost. {_REMEDY}"
    if old.decoder and new.decoder and old.decoder.lm != new.decoder.lm:
        stale = [mode for mode in fitted if mode.startswith(old.decoder.kind)]
        if stale:
            kept = {mode: own for mode, own in fitted.items() if mode not in stale}
            lost = f"its calibration of the joint search will be lost, and the rest kept. {_REMEDY}"
            return overlaid(default, kept), f"{out}: the language model changes, so {lost}"
    return overlaid(default, fitted), f"{out}: keeping its calibration."

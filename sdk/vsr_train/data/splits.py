"""What each clip of a corpus is for: training, validation, a test speaker's enrolment, or testing."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from vsr_calibration.splits import SPLIT_NAMES, read_splits
from vsr_runtime.errors import LabelError
from vsr_runtime.text.labels import LabelledClip, LeftOut


@dataclass(frozen=True)
class Listing:
    clips: list[LabelledClip]
    left_out: list[LeftOut]
    splits: dict[Path, str] = field(default_factory=dict)
    """Where the layout itself says what a clip is for."""


BUILT_IN_SPLITS = {"grid-unseen": ("s1", "s2", "s20", "s22")}
"""Test speakers. GRID's are LipNet's, which Kim et al. follow."""
Splits = dict[str, list[LabelledClip]]


def split_corpus(listing: Listing, splits: str | Path | None) -> Splits:
    """A row for a clip beats one for its speaker, which beats the layout. Any other clip is for training."""
    clips, test_speakers = listing.clips, BUILT_IN_SPLITS.get(str(splits), ())
    if test_speakers and not any(clip.speaker.casefold() in test_speakers for clip in clips):
        raise LabelError(f"{splits}: no clip is by {', '.join(test_speakers)}, so nothing would be held out.")
    rows = [None] * len(clips) if test_speakers or splits is None else read_splits(Path(splits), clips)
    result: Splits = {name: [] for name in SPLIT_NAMES.values()}
    for clip, row in zip(clips, rows, strict=True):
        if row is not None:
            speaker = row.cells.get("file_name") and row.cells.get("speaker")
            result[row.cells["split"]].append(replace(clip, speaker=speaker or clip.speaker))
        elif clip.speaker.casefold() in test_speakers:
            result["test"].append(clip)
        else:
            result[listing.splits.get(clip.path, "train")].append(clip)
    return result

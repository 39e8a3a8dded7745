"""A clip's lip crops for training: held in memory, or kept on disk for a corpus that would not fit."""

import hashlib
import io
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import UnreadableMouthError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.labels import LabelledClip
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.movement import is_still
from vsr_runtime.vision.precropped import usual_lips

# Each open entry holds a file descriptor, and macOS allows 256.
_OPEN_ENTRIES = 128
# Augmentation reshapes the mouth around its contour, so that is measured in every frame.
FOR_TRAINING = FrameOptions(mesh_every=1)


@dataclass(frozen=True, eq=False)
class HeldFootage:
    crops: Pixels  # (T, H, W[, 3])
    lips: Floats  # (T, 40, 2)
    start: float = 0.0

    @classmethod
    def of(cls, clip: LipClip) -> "HeldFootage":
        lips = np.repeat(usual_lips(clip.spec)[None], len(clip), axis=0) if clip.lips is None else clip.lips
        return cls(clip.crops, lips, clip.start)

    def __len__(self) -> int:
        return len(self.crops)


@dataclass(frozen=True)
class StoredFootage:
    entry: Path
    frames: int
    start: float

    def __len__(self) -> int:
        return self.frames

    @property
    def crops(self) -> Pixels:
        return _mapped(self.entry)["crop"]

    @property
    def lips(self) -> Floats:
        return _mapped(self.entry)["lips"]


Footage = HeldFootage | StoredFootage


def read_footage(video: Path, spec: CropSpec, options: FrameOptions = FOR_TRAINING) -> HeldFootage:
    clip = extract_lips(video, spec, options)
    if is_still(clip):
        raise UnreadableMouthError("the mouth does not move. Record the clip again.")
    return HeldFootage.of(clip)


def cached_footage(
    clip: LabelledClip, spec: CropSpec, cache: Path, options: FrameOptions = FOR_TRAINING
) -> Footage:
    """Entries are named by the video's path, size and time of change, so an edited video is cropped again."""
    video, options = clip.path, replace(options, span=clip.span)
    if not video.is_file():
        return read_footage(video, spec, options)
    status = video.stat()
    key = repr((video.resolve(), status.st_size, status.st_mtime_ns, spec, options))
    entry = cache / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"
    try:
        frames = np.load(entry, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        frames = _as_records(read_footage(video, spec, options))
        buffer = io.BytesIO()
        np.save(buffer, frames)
        write_file(entry, buffer.getvalue())
    return StoredFootage(entry, len(frames), float(frames["start"][0]))


def close_entries() -> None:
    """Windows cannot delete a file that is mapped."""
    _mapped.cache_clear()


def _as_records(footage: HeldFootage) -> np.ndarray:
    shape = footage.crops.shape[1:]
    frames = np.empty(len(footage), [("crop", "u1", shape), ("lips", "f4", (40, 2)), ("start", "f8")])
    frames["crop"], frames["lips"], frames["start"] = footage.crops, footage.lips, footage.start
    return frames


@lru_cache(_OPEN_ENTRIES)
def _mapped(entry: Path) -> np.ndarray:
    return np.asarray(np.load(entry, mmap_mode="r"))

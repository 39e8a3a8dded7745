"""An engine folder's description of itself."""

import math
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Final, Literal

from vsr_runtime.errors import EngineError
from vsr_runtime.formats.calibration import CONFIDENCE_MIGRATIONS, Calibrations
from vsr_runtime.formats.headers import BackboneId, Format
from vsr_runtime.vision.lip_clip import CropSpec, Framing


@dataclass(frozen=True)
class LmSpec:
    """An external language model over the decoder's tokens. It sees no video, and no prompt depends on it."""

    fingerprint: str
    cache: tuple[int, int, int]


@dataclass(frozen=True)
class DecoderSpec:
    kind: Literal["attention", "llm"]
    before: tuple[int, ...]
    after: tuple[int, ...]
    """The tokens that it reads before the text. A language model reads the clip between the two."""
    end: int
    cache: tuple[int, int, int]
    """Each token's keys and values: twice the layers, the heads, and a head's width."""
    max_positions: int | None = None
    lm: LmSpec | None = None

    @property
    def graphs(self) -> tuple[str, ...]:
        return (DECODER_FILE, LM_FILE) if self.lm else (DECODER_FILE,)


@dataclass(frozen=True)
class Slot:
    """One per-user tensor. Its name starts with its method's: `pad.stem`."""

    name: str
    shape: tuple[int, ...]
    padded_axis: int | None = None
    """A prompt may be shorter along this axis. The rest is filled with zeros."""
    masked: bool = False
    """Zeros are not neutral here, so the graph also takes `mask_name`: ones where axis 0 is filled."""

    @property
    def mask_name(self) -> str:
        return f"{self.name}.mask"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def holds(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape) and all(
            0 < size <= room if axis == self.padded_axis else size == room
            for axis, (size, room) in enumerate(zip(shape, self.shape, strict=True))
        )


BUILT_IN_ENGINES = Path(__file__).parents[1] / "engines"
DEFAULT_MODEL = "grid-tiny-2"
MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"
CARD_FILE = "MODEL_CARD.md"
DECODER_FILE, LM_FILE = "decoder.onnx", "lm.onnx"
WEIGHTS_SUFFIX = ".weights"
FRONT_HALF_FILE, BACK_HALF_FILE, FRONT_FEATURES = "front.cpu.onnx", "back.cpu.onnx", "front_features"
PROMPT_TERMS_FILE = "prompt.cpu.onnx"
SUBWORDS_FILE = "tokenizer.model"
LLM_TOKENIZER_FILE = "tokenizer.json"
CROPS_INPUT, LENGTH_INPUT, OUTPUT = "crops", "length", "log_probs"
FEATURES_OUTPUT: Final = "features"
SPEECH_OUTPUT: Final = "speech"
CONTEXT_OUTPUTS = ("context", "context_used")
STEP_INPUTS = ("tokens", "positions", "blocked", "past")
CLIP_INPUTS = (CROPS_INPUT, LENGTH_INPUT, *CONTEXT_OUTPUTS, *STEP_INPUTS)
"""Every input that is no slot."""
DECODER_OUTPUTS = ("next_token", "present")
Precision = Literal["fp32", "fp16", "int8"]
Output = Literal["ctc", "class"]
LARGE_BYTES = 30_000_000


@dataclass(frozen=True)
class Manifest:
    backbone: BackboneId
    backbone_folder: str | None
    """Where the backbone lay at export: relative to the engine, unless on another drive. None if built in."""
    crop: CropSpec
    output: Output
    tokens: tuple[str, ...]
    grammar: str | None
    method: str
    slots: tuple[Slot, ...]
    precision: Precision
    graph_sha256: str
    decoder: DecoderSpec | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each further file."""
    confidence: Calibrations = field(default_factory=dict)
    frame_outputs: tuple[Literal["features", "speech"], ...] = ()
    """The encoder's last outputs."""
    words: tuple[str, ...] | None = None
    """All that the backbone learned, where those are too few for it to read others."""
    front_end_reach: int | None = None
    """If the encoder also comes in halves: how many frames to each side a frame's features depend on."""
    framing: Framing = field(default_factory=Framing)

    @property
    def graphs(self) -> tuple[str, ...]:
        return (GRAPH_FILE, *self.decoder.graphs) if self.decoder else (GRAPH_FILE,)

    @property
    def checksums(self) -> dict[str, str]:
        return {**self.files, GRAPH_FILE: self.graph_sha256}


def cpu_form(graph: str) -> str:
    """An INT8 engine has each graph twice, as a processor and TensorRT want different forms."""
    return graph.removesuffix(".onnx") + ".cpu.onnx"


def is_large(folder: Path, manifest: Manifest) -> bool:
    """Whether a processor would fall behind a camera if it ran the network a few times a second."""
    return GRAPH_FILE + WEIGHTS_SUFFIX in manifest.files or (folder / GRAPH_FILE).stat().st_size > LARGE_BYTES


FORMAT = Format("engine", 3, Manifest, EngineError, CONFIDENCE_MIGRATIONS)


def find_engine(engine: str | os.PathLike[str] | None) -> Path:
    """A built-in name always means the built-in engine. Write `./name` for a folder of that name."""
    engine = DEFAULT_MODEL if engine is None else engine
    if not isinstance(engine, str | os.PathLike):
        raise EngineError(f"an engine is a folder or a built-in name, not {type(engine).__name__}.")
    built_in = sorted(folder.name for folder in BUILT_IN_ENGINES.iterdir())
    folder = BUILT_IN_ENGINES / engine if engine in built_in else Path(engine)
    if not os.path.isfile(folder / MANIFEST_FILE):  # noqa: PTH113 (Path.is_file raises on a bad name)
        raise EngineError(
            f"{engine}: there is no engine here. Name a folder that `vsr-sdk export` wrote, "
            f"or a built-in engine: {', '.join(built_in)}."
        )
    return folder


def read_manifest(folder: Path) -> Manifest:
    return FORMAT.read(folder / MANIFEST_FILE, folder)


def built_in_of(backbone: BackboneId) -> Manifest | None:
    """The manifest of this backbone's built-in engine, if there is one."""
    for folder in sorted(BUILT_IN_ENGINES.iterdir(), reverse=True):
        if (manifest := _built_in(folder)).backbone.fingerprint == backbone.fingerprint:
            return manifest
    return None


def built_in_confidence(backbone: BackboneId) -> Calibrations:
    return manifest.confidence if (manifest := built_in_of(backbone)) else {}


_built_in = cache(read_manifest)


def read_engine_file(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise FORMAT.damaged(folder, f"{name}: {error.strerror}") from error

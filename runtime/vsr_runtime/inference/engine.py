"""A compiled backbone, started on a backend. It knows no user: prompts arrive with each call."""

import os
import threading
from pathlib import Path

from vsr_runtime.formats.calibration import overlaid, untuned
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.manifest import (
    BUILT_IN_ENGINES,
    CLIP_INPUTS,
    CROPS_INPUT,
    DEFAULT_MODEL,
    FORMAT,
    LLM_TOKENIZER_FILE,
    SUBWORDS_FILE,
    Manifest,
    built_in_of,
    find_engine,
    is_large,
    read_engine_file,
    read_manifest,
)
from vsr_runtime.formats.prompt_file import Prompt
from vsr_runtime.inference.backends.choice import start
from vsr_runtime.text.llm_tokenizer import LlmTokenizer
from vsr_runtime.text.tokenizer import BaseTokenizer, open_tokenizer


def checked_manifest(folder: Path) -> Manifest:
    """Raises unless every file that it lists is whole."""
    manifest = read_manifest(folder)
    if unlisted := [name for name in manifest.graphs if name not in manifest.checksums]:
        raise FORMAT.damaged(folder, f"the manifest does not list {unlisted[0]}")
    for name, checksum in manifest.checksums.items():
        try:
            whole = Path(name).name == name and sha256_of(folder / name) == checksum
        except OSError as error:
            raise FORMAT.damaged(folder, f"{name}: {error.strerror}") from error
        if not whole:
            raise FORMAT.damaged(folder, f"{name} is truncated or belongs to another engine")
    return manifest


class Engine:
    def __init__(self, engine: str | os.PathLike[str] | None = None, backend: str = "auto") -> None:
        self.folder = find_engine(engine)
        self.manifest = manifest = checked_manifest(self.folder)
        subwords = read_engine_file(self.folder, SUBWORDS_FILE) if SUBWORDS_FILE in manifest.files else None
        self.tokenizer = open_tokenizer(manifest.tokens, subwords)
        self.text_tokenizer: BaseTokenizer = self.tokenizer
        if manifest.decoder and manifest.decoder.kind == "llm":
            self.text_tokenizer = LlmTokenizer(read_engine_file(self.folder, LLM_TOKENIZER_FILE))
        # Format version 1 had no words and no verifier, but those of a built-in backbone are known.
        built_in = built_in_of(manifest.backbone) or manifest
        self.words, self.framing = manifest.words or built_in.words, built_in.framing
        unfitted = [mode for mode, own in manifest.confidence.items() if not own.acceptance]
        known = {mode: own for mode, own in built_in.confidence.items() if untuned(mode) in unfitted}
        self.calibrations = overlaid(known, manifest.confidence)
        self.is_large = is_large(self.folder, manifest)
        self.graphs = start(self.folder, manifest, backend)
        shapes = self.graphs.input_shapes
        declared = {slot.name: slot.shape for slot in manifest.slots}
        declared |= {slot.mask_name: slot.shape[:1] for slot in manifest.slots if slot.masked}
        slots = {name: shape for name, shape in shapes.items() if name not in CLIP_INPUTS}
        if shapes[CROPS_INPUT][2:] != manifest.crop.shape or slots != declared:
            raise FORMAT.damaged(self.folder, "the manifest does not describe the graph's inputs")


class Engines:
    """The engine that was named, or else each built-in one as prompts ask for it."""

    def __init__(self, engine: str | os.PathLike[str] | None, backend: str) -> None:
        folder = None if engine is None else find_engine(engine)
        self.name = (
            None
            if folder is None
            else folder.name
            if folder.parent == BUILT_IN_ENGINES
            else str(folder.absolute())
        )
        self.backend, self._lock, self._started = backend, threading.Lock(), dict[str, Engine]()

    def of(self, prompt: Prompt | None) -> Engine:
        name = self.name or built_in_for(prompt)
        with self._lock:
            if name not in self._started:
                self._started[name] = Engine(name, self.backend)
            return self._started[name]


def built_in_for(prompt: Prompt | None) -> str:
    made_for = prompt and built_in_of(prompt.header.backbone)
    return made_for.backbone.name if made_for else DEFAULT_MODEL

"""The reader that apps call."""

import copy
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, get_args

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.decoder import DecoderConfig
from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.errors import EngineError, GrammarError, PromptError, VideoError
from vsr_runtime.formats.prompt_file import Prompt, fill_slots, load_prompt
from vsr_runtime.inference.backends.buckets import FRAMES, NEW_TOKENS
from vsr_runtime.inference.backends.probe import moving_pattern
from vsr_runtime.inference.engine import Engine
from vsr_runtime.inference.kv_cache import KvCache
from vsr_runtime.limits import FPS, MAX_SECONDS, MAX_VIDEO_SECONDS
from vsr_runtime.phrases.decoding_graph import DecodingGraph
from vsr_runtime.streaming.clip_reader import ClipReader
from vsr_runtime.streaming.endpointer import Pace
from vsr_runtime.streaming.long_video import read_lips, read_mouth_frames, updates_in
from vsr_runtime.streaming.stream import Stream
from vsr_runtime.streaming.stream_state import StreamState
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.vision.extract import extract_lips, naming, track_mouths
from vsr_runtime.vision.frames import Color, FrameOptions, Region, timed_frames
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.tracker import start_face_models

PromptSource = str | os.PathLike[str] | bytes | None
Search = Literal["auto", "ctc"]
MAX_BEAM = 128
_WARM_UP_STEPS = 5


class Recognizer:
    """Reads one user's lips. It never changes after it is made, so threads can share it.

    What may be said comes from `phrases` and `grammar`, else from the prompt, else from the engine.
    `free=True` decodes without any of them, and `reject=False` always takes the nearest. On an engine with a
    decoder network, `search="ctc"` leaves that out, which is faster, and `beam` sets the width of its search.
    """

    def __init__(
        self,
        engine: str | os.PathLike[str] | None = None,
        prompt: PromptSource = None,
        *,
        backend: str = "auto",
        phrases: Iterable[str] | None = None,
        grammar: str | None = None,
        free: bool = False,
        reject: bool = True,
        search: Search = "auto",
        beam: int | None = None,
    ) -> None:
        constrained = phrases is not None or grammar is not None
        if free and constrained:
            raise GrammarError("free decoding takes no phrases and no grammar. Give one or the other.")
        self._engine = Engine(engine, backend)
        self._decoder_config = _decoder_config(self._engine, search, beam)
        self._caller_decides = free or constrained
        if not self._caller_decides:
            grammar = self._engine.manifest.grammar
        language = None if grammar is None and phrases is None else Grammar(grammar, phrases)
        self._shared, self._rejects = self._graph_of(language), reject
        self._take_on(prompt)

    @property
    def backend(self) -> str:
        """The backend that started: "cpu", "cuda" or "tensorrt"."""
        return self._engine.graphs.backend

    @property
    def precision(self) -> str:
        return self._engine.manifest.precision

    @property
    def calibrated(self) -> bool:
        """Whether confidences are fitted probabilities, for this engine, user and way of reading."""
        return self._clips.calibrated

    @property
    def crop_spec(self) -> CropSpec:
        return self._engine.manifest.crop

    @property
    def tokens(self) -> tuple[str, ...]:
        """What each column of `log_probs` stands for."""
        return self._engine.tokenizer.tokens

    def with_prompt(self, prompt: PromptSource) -> "Recognizer":
        """A reader for another user, on the same running engine."""
        reader = copy.copy(self)
        reader._take_on(prompt)
        return reader

    def warmup(self, seconds: float = 5.0) -> None:
        """Pays now what the first reading of a clip of up to this length would pay."""
        if not (isinstance(seconds, Real) and 0 < seconds <= MAX_SECONDS):
            raise VideoError(f"seconds must be a number above 0 and up to {MAX_SECONDS}, not {seconds!r}.")
        start_face_models()
        frames = math.ceil(seconds * FPS)
        # A GPU prepares each bucket apart, and all again when their shared scratch area grows. So a first
        # pass at the longest length sizes it.
        lengths = [frames]
        if self.backend != "cpu":
            lengths += [frames, *(size for size in reversed(FRAMES) if size < frames)]
        for length in lengths:
            encoding = self._clips.encode(
                LipClip(moving_pattern(length, self.crop_spec.shape), self.crop_spec)
            )
            if encoding.text_model is not None and self._decoder_config is not None:
                _warm_up_search(
                    KvCache(encoding.text_model), self._decoder_config.width, self.backend != "cpu"
                )

    def unadapted(self) -> "Recognizer":
        """The base model, choosing among the same sentences: what this reader's prompt must beat."""
        reader = self.with_prompt(None)
        reader._clips = replace(reader._clips, graph=self._unadapted_graph)
        return reader

    def read(
        self,
        frames: Any,
        *,
        fps: float | None = None,
        timestamps: Iterable[float] | None = None,
        color: Color | None = None,
        region: Region | None = None,
        landmarks: Iterable[Any] | None = None,
    ) -> Transcript:
        """Read a video's path, an array or iterable of frames, or a `LipClip`."""
        options = FrameOptions(fps, timestamps, color, region, landmarks=landmarks)
        if isinstance(frames, LipClip):
            return read_lips(self._clips, self._lips(frames, options))
        with naming(frames):
            mouth_frames = track_mouths(frames, self.crop_spec, options, MAX_VIDEO_SECONDS)
            return read_mouth_frames(self._clips, mouth_frames, self.crop_spec)

    def stream(
        self,
        frames: Any,
        *,
        fps: float | None = None,
        timestamps: Iterable[float] | None = None,
        color: Color | None = None,
        region: Region | None = None,
        landmarks: Iterable[Any] | None = None,
        partials: bool = True,
    ) -> Iterator[Update]:
        """Transcripts and events as they happen, from a video's path or any number of frames."""
        options = FrameOptions(fps, timestamps, color, region, landmarks=landmarks)
        if isinstance(frames, str | os.PathLike):
            return self._stream_file(frames, options, partials)
        stream = self.start_stream(color=color, region=region, partials=partials)
        return stream.over(timed_frames(frames, options))

    def start_stream(
        self,
        *,
        color: Color | None = None,
        region: Region | None = None,
        partials: bool = True,
        push_to_talk: bool = False,
    ) -> Stream:
        """For a camera's callback, which pushes each frame with its time."""
        options = FrameOptions(color=color, region=region)
        return Stream(self._state(partials, push_to_talk), self.crop_spec, options, push_to_talk)

    def log_probs(self, frames: Any) -> Floats:
        """(T, tokens) from a CTC network, or (1, classes) from one that classifies words."""
        return self._clips.encode(self._lips(frames, FrameOptions())).log_probs

    def _stream_file(self, path: Any, options: FrameOptions, partials: bool) -> Iterator[Update]:
        with naming(path):
            mouth_frames = track_mouths(path, self.crop_spec, options, MAX_VIDEO_SECONDS)
            yield from updates_in(mouth_frames, self._state(partials))

    def _state(self, partials: bool, push_to_talk: bool = False) -> StreamState:
        pace = Pace(partials, skips_passes=self.backend == "cpu" and self._engine.is_large)
        return StreamState(self._clips, self.crop_spec, pace, push_to_talk)

    def _lips(self, frames: Any, options: FrameOptions) -> LipClip:
        if not isinstance(frames, LipClip):
            return extract_lips(frames, self.crop_spec, options)
        if frames.spec != self.crop_spec:
            raise VideoError(
                f"the LipClip is {frames.spec}, and the engine reads {self.crop_spec}. Crop again."
            )
        extras = (options.timestamps, options.region, options.landmarks)
        if options.fps not in (None, FPS) or any(option is not None for option in extras):
            raise VideoError(
                "a LipClip is already cropped and at 25 fps: drop fps, timestamps, region and landmarks."
            )
        return frames

    def _take_on(self, source: PromptSource) -> None:
        manifest, graph = self._engine.manifest, self._shared
        if not isinstance(source, str | os.PathLike | bytes | None):
            raise PromptError(f"a prompt is a path, bytes or None, not {type(source).__name__}.")
        self._unadapted_graph, calibrations = graph, manifest.confidence
        if source is None:
            inputs = fill_slots(manifest.slots, {})
        else:
            prompt = load_prompt(source)
            inputs = prompt.graph_inputs(manifest.backbone, manifest.slots)
            if not self._caller_decides and (prompt.header.phrases or prompt.header.grammar):
                self._unadapted_graph = graph = self._own_graph(prompt)
            graph = self._personal(graph, prompt)
            calibrations = calibrations | (prompt.header.confidence or {})
        self._clips = ClipReader(self._engine.graphs, inputs, graph, calibrations, self._rejects)

    def _graph_of(self, grammar: Grammar | None) -> DecodingGraph:
        return DecodingGraph.of(
            self._engine.manifest.output, self._engine.tokenizer, grammar, self._decoder_config
        )

    def _personal(self, graph: DecodingGraph, prompt: Prompt) -> DecodingGraph:
        tokenizer, templates = self._engine.tokenizer, prompt.templates
        if templates is not None and max(templates.index.tokens) >= len(tokenizer):
            raise PromptError(f"{prompt.source}: the prompt's phrases are damaged. Enrol again.")
        return graph.with_lm(prompt.header.habits).matching(tokenizer, templates, prompt.header.phrases)

    def _own_graph(self, prompt: Prompt) -> DecodingGraph:
        try:
            return self._graph_of(Grammar(prompt.header.grammar, prompt.header.phrases))
        except GrammarError as error:
            raise PromptError(f"{prompt.source}: the prompt's phrases are damaged: {error}") from error


def _decoder_config(engine: Engine, search: Search, beam: int | None) -> DecoderConfig | None:
    if search not in get_args(Search):
        raise EngineError(f'search must be "auto" or "ctc", not {search!r}.')
    if beam is not None and not (isinstance(beam, int) and 1 <= beam <= MAX_BEAM):
        raise EngineError(f"beam must be a whole number from 1 to {MAX_BEAM}, not {beam!r}.")
    if engine.manifest.decoder is not None and search != "ctc":
        return DecoderConfig(engine.manifest.decoder.kind, engine.text_tokenizer, beam)
    if beam is not None:
        raise EngineError("beam sets a decoder network's search, and this reader uses none. Drop beam.")
    return None


def _warm_up_search(cache: KvCache, beam: int, in_every_bucket: bool) -> None:
    """Texts that share nothing fill the cache fastest, so a few steps meet the sizes that a search will."""
    for _ in range(_WARM_UP_STEPS if in_every_bucket else 1):
        for width in {min(size, beam) for size in NEW_TOKENS} if in_every_bucket else ():
            copy.copy(cache).extend([0] * width, [0] * width)
        cache.extend([text % len(cache.log_probs) for text in range(beam)], [0] * beam)

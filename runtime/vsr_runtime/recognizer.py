"""The reader that apps call."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Literal, get_args

from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.decoder import DecoderConfig
from vsr_runtime.decoding.transcript import Transcript, Update
from vsr_runtime.decoding.verifier import SENSITIVITY, Verifier
from vsr_runtime.errors import EngineError, GrammarError, PromptError, VideoError
from vsr_runtime.formats.prompt_file import Prompt, load_prompt
from vsr_runtime.inference.engine import Engine, Engines
from vsr_runtime.inference.warm_up import warm_up
from vsr_runtime.limits import FPS, MAX_SECONDS, MAX_VIDEO_SECONDS
from vsr_runtime.phrases.decoding_graph import DecodingGraph, Lexicon, unreadable_problem
from vsr_runtime.streaming.endpointer import Endpointing
from vsr_runtime.streaming.pipeline import Pipeline, PipelineOptions
from vsr_runtime.streaming.recording import read_clip, read_together, updates_in
from vsr_runtime.streaming.span_reader import SpanReader
from vsr_runtime.streaming.stream import Stream
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.hotwords import Hotwords, checked_hotwords
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.user import User
from vsr_runtime.vision.extract import lips_of, naming, track_mouths
from vsr_runtime.vision.frames import Color, FrameOptions, Region, timed_frames
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.tracker import start_face_models

PromptSource = str | os.PathLike[str] | bytes | None
Search = Literal["auto", "ctc"]
MAX_BEAM = 128
_FILE_NAME = re.compile(
    r"[^()\[\]|#\n]*\w\.(grammar|gram|jsgf|txt|rules)|[^\s()\[\]|#]*\w\.[a-z]\w+", re.IGNORECASE
)


@dataclass(frozen=True)
class _Options:
    grammar: Grammar | None
    """The caller's."""
    free: bool
    reject: bool
    sensitivity: float
    endpointing: Endpointing
    search: Search
    beam: int | None
    lm_weight: float | None
    hotwords: tuple[str, ...]
    as_baseline: bool = False
    """Words that the backbone never learned are spelled all the same, to measure what a prompt gains."""

    def __post_init__(self) -> None:
        if self.free and self.grammar is not None:
            raise GrammarError("free decoding takes no phrases and no grammar. Give one or the other.")
        if not isinstance(self.endpointing, Endpointing):
            raise VideoError(f"endpointing must be an Endpointing, not {self.endpointing!r}.")


class Recognizer:
    """Reads one user's lips. It never changes after it is made, so threads can share it.

    Args:
        engine: A folder that `vsr-sdk export` wrote, or a built-in name. By default, the built-in engine that
            the prompt was made for.
        prompt: The user's prompt file, as a path or bytes.
        backend: "auto", "cpu", "cuda" or "tensorrt".
        phrases: What may be said. With neither this nor `grammar`, the prompt decides, and else the engine.
        grammar: The text of rules for what may be said.
        free: Decode any text, and reject none.
        reject: False gives the nearest allowed text to any speech.
        sensitivity: From 0 to 1. Higher accepts more.
        hotwords: Names and jargon to favour, and to return as they are written here.
        endpointing: How long a rest ends an utterance.
        search: "ctc" leaves out an engine's decoder network, which is faster.
        beam: The width of a decoder network's search.
        lm_weight: The weight of an engine's language model in that search, from 0 to 1. By default 0.3.

    Raises:
        EngineError, PromptError, GrammarError, BackendError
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
        sensitivity: float = SENSITIVITY,
        hotwords: Iterable[str] | None = None,
        endpointing: Endpointing | None = None,
        search: Search = "auto",
        beam: int | None = None,
        lm_weight: float | None = None,
    ) -> None:
        options = _Options(
            grammar=_grammar_of(grammar, phrases),
            free=free,
            reject=reject,
            sensitivity=sensitivity,
            endpointing=endpointing or Endpointing(),
            search=search,
            beam=beam,
            lm_weight=lm_weight,
            hotwords=checked_hotwords(hotwords),
        )
        self._start(Engines(engine, backend), open_prompt(prompt), options)

    @property
    def backend(self) -> str:
        """The backend that started: "cpu", "cuda" or "tensorrt"."""
        return self._engine.graphs.backend

    @property
    def precision(self) -> str:
        """The engine's: "fp32", "fp16" or "int8"."""
        return self._engine.manifest.precision

    @property
    def calibrated(self) -> bool:
        """Whether confidences are fitted probabilities, for this engine, user and way of reading."""
        return self.span_reader.calibrated

    @property
    def crop_spec(self) -> CropSpec:
        """The crop that the engine reads."""
        return self._engine.manifest.crop

    @property
    def tokens(self) -> tuple[str, ...]:
        """What each column of `log_probs` stands for."""
        return self._engine.tokenizer.tokens

    def with_prompt(self, prompt: PromptSource) -> "Recognizer":
        """A reader for another user, or for none, with the same options and running engine."""
        loaded = open_prompt(prompt)
        return self._with(User(self._engines.of(loaded), loaded), self._options)

    def with_options(
        self,
        *,
        phrases: Iterable[str] | None = None,
        grammar: str | None = None,
        free: bool | None = None,
        reject: bool | None = None,
        sensitivity: float | None = None,
        hotwords: Iterable[str] | None = None,
        endpointing: Endpointing | None = None,
        lm_weight: float | None = None,
    ) -> "Recognizer":
        """A reader for the same user and engine. What is not named stays.

        `phrases`, `grammar` and `free` together replace what may be said: `free=False` alone leaves it to the
        prompt.
        """
        changes: dict[str, Any] = {"reject": reject, "sensitivity": sensitivity, "endpointing": endpointing}
        changes["lm_weight"] = lm_weight
        changes = {name: value for name, value in changes.items() if value is not None}
        if hotwords is not None:
            changes["hotwords"] = checked_hotwords(hotwords)
        if not (phrases is None and grammar is None and free is None):
            changes |= {"grammar": _grammar_of(grammar, phrases), "free": bool(free)}
        return self._with(self._user, replace(self._options, **changes))

    def unadapted(self) -> "Recognizer":
        """The base model, choosing among the same sentences: what this reader's prompt must beat."""
        options = replace(
            self._options, grammar=self._grammar, as_baseline=bool(self._user.prompt.header.phrases)
        )
        return self._with(User(self._engine, None), options)

    def check(self) -> None:
        """Raises now what reading would.

        Raises:
            GrammarError: A text has words that this user must record first.
        """
        if self._problem is not None:
            raise GrammarError(self._problem)

    def warmup(self, seconds: float = 5.0) -> None:
        """Pays now what the first reading of a clip of up to this length would pay."""
        if not (isinstance(seconds, Real) and 0 < seconds <= MAX_SECONDS):
            raise VideoError(f"seconds must be a number above 0 and up to {MAX_SECONDS}, not {seconds!r}.")
        start_face_models()
        self._user.embed_takes()
        beam = self._decoder_config.width if self._decoder_config else None
        warm_up(self._user.encode, self.crop_spec, math.ceil(seconds * FPS), beam, self.backend != "cpu")

    def read(
        self,
        frames: Any,
        *,
        fps: float | None = None,
        timestamps: Iterable[float] | None = None,
        color: Color | None = None,
        region: Region | None = None,
        landmarks: Iterable[Any] | None = None,
        cropped: bool = False,
    ) -> Transcript:
        """Reads a recording.

        Args:
            frames: A video's path, an array or iterable of uint8 frames, or a `LipClip`.
            fps: The frames' rate, 25 by default. It overrides a video file's own times.
            timestamps: Each frame's time in seconds, in place of `fps`.
            color: "rgb" or "bgr". By default it is told from the skin.
            region: The `(x, y, width, height)` to look in.
            landmarks: The app's own FaceLandmarker result for each frame.
            cropped: The frames are already aligned mouth crops.

        Raises:
            VideoError, NoFaceError, UnreadableMouthError, GrammarError
        """
        options = FrameOptions(
            fps=fps, timestamps=timestamps, color=color, region=region, landmarks=landmarks, cropped=cropped
        )
        pipeline = self.pipeline()
        if isinstance(frames, LipClip):
            return read_clip(lips_of(frames, self.crop_spec, options), pipeline)
        with naming(frames):
            return read_together(
                track_mouths(frames, self.crop_spec, options, MAX_VIDEO_SECONDS), [pipeline]
            )[0]

    def stream(
        self,
        frames: Any,
        *,
        fps: float | None = None,
        timestamps: Iterable[float] | None = None,
        color: Color | None = None,
        region: Region | None = None,
        landmarks: Iterable[Any] | None = None,
        cropped: bool = False,
        partials: bool = True,
    ) -> Iterator[Update]:
        """Transcripts and events as they happen.

        It takes what `read` takes, but a `LipClip`, for as long as it lasts.
        """
        options = FrameOptions(
            fps=fps, timestamps=timestamps, color=color, region=region, landmarks=landmarks, cropped=cropped
        )
        if isinstance(frames, str | os.PathLike):
            return self._stream_file(frames, options, self.pipeline(partials))
        stream = self.start_stream(color=color, region=region, cropped=cropped, partials=partials)
        return stream.over(timed_frames(frames, options))

    def start_stream(
        self,
        *,
        color: Color | None = None,
        region: Region | None = None,
        cropped: bool = False,
        partials: bool = True,
        push_to_talk: bool = False,
    ) -> Stream:
        """For a camera's callback, which pushes each frame with its time."""
        options = FrameOptions(color=color, region=region, cropped=cropped)
        return Stream(self.pipeline(partials, push_to_talk), options)

    def log_probs(self, frames: Any) -> Floats:
        """(T, tokens) from a CTC network, or (1, classes) from one that classifies words."""
        return self._user.encode(lips_of(frames, self.crop_spec, FrameOptions()).crops).log_probs

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process starts the engine for itself, once."""
        return _restored, (self._engines.name, self._engines.backend, self._user.prompt, self._options)

    def _start(self, engines: Engines, prompt: Prompt | None, options: _Options) -> None:
        self._engines, self._shared = engines, dict[Engine, tuple[Grammar | None, DecodingGraph]]()
        self._take_on(User(engines.of(prompt), prompt), options)

    def _with(self, user: User, options: _Options) -> "Recognizer":
        reader = object.__new__(Recognizer)
        same_texts = (options.grammar, options.free, options.as_baseline, options.lm_weight) == (
            self._options.grammar,
            self._options.free,
            self._options.as_baseline,
            self._options.lm_weight,
        )
        reader._engines, reader._shared = self._engines, self._shared if same_texts else {}
        reader._take_on(user, options)
        return reader

    def _take_on(self, user: User, options: _Options) -> None:
        self._user, self._options, self._engine = user, options, user.engine
        self._decoder_config = _decoder_config(user.engine, options.search, options.beam, options.lm_weight)
        own = None if options.free or options.grammar else user.grammar
        if own is not None or user.learned_words or user.recorded:
            self._grammar, graph = self._graph_of(own)
        else:  # users who bring no words share it, which makes changing user cheap
            if user.engine not in self._shared:
                self._shared[user.engine] = self._graph_of(None)
            self._grammar, graph = self._shared[user.engine]
        hotwords = Hotwords(options.hotwords, self._lexicon().text_tokenizer) if options.hotwords else None
        matcher = None if options.free else user.matcher(self._grammar)
        graph = replace(graph.with_lm(user.prompt.header.habits, hotwords), matcher=matcher)
        verifier = Verifier(user.calibrations, options.sensitivity, options.reject)
        self.span_reader = SpanReader(user.encode, graph, verifier, user.network)

    def _graph_of(self, own: Grammar | None) -> tuple[Grammar | None, DecodingGraph]:
        options, rules = self._options, self._engine.manifest.grammar
        grammar = None if options.free else options.grammar or own or (Grammar(rules) if rules else None)
        return grammar, DecodingGraph.of(self._lexicon(), grammar, self._user.recorded.values())

    def _lexicon(self) -> Lexicon:
        engine, learned = self._engine, self._user.learned_words
        words = None if engine.words is None or self._options.as_baseline else learned.union(engine.words)
        return Lexicon(engine.manifest.output, engine.tokenizer, self._decoder_config, words)

    @cached_property
    def _problem(self) -> str | None:
        graph = self.span_reader.graph
        if self._grammar is None or (self._options.as_baseline and graph.decoder is not None):
            return None
        return unreadable_problem(
            self._grammar, graph.unread, graph.matcher.allowed.values() if graph.matcher else ()
        )

    def cannot_read(self, words: Sequence[str]) -> list[str]:
        """Internal: the words of a label that this reader could never give."""
        if any(spoken_words(text) == tuple(words) for text in self._user.recorded.values()):
            return []
        return [word for word in words if not self._lexicon().reads(word)]

    def pipeline(self, partials: bool = False, push_to_talk: bool = False) -> Pipeline:
        """Internal: the stages from mouth crops on, for one recording."""
        self.check()
        if self.span_reader.graph.matcher:
            self._user.embed_takes()
        options = PipelineOptions(
            spec=self.crop_spec,
            endpointing=self._options.endpointing,
            framing=self._engine.framing,
            partials=partials,
            sparse_partials=partials and self.backend == "cpu" and self._engine.is_large,
            push_to_talk=push_to_talk,
        )
        return Pipeline(self.span_reader, options)

    def _stream_file(self, path: Any, options: FrameOptions, pipeline: Pipeline) -> Iterator[Update]:
        with naming(path):
            yield from updates_in(track_mouths(path, self.crop_spec, options, MAX_VIDEO_SECONDS), pipeline)


def open_prompt(source: PromptSource) -> Prompt | None:
    if not isinstance(source, str | os.PathLike | bytes | None):
        raise PromptError(f"a prompt is a path, bytes or None, not {type(source).__name__}.")
    return None if source is None else load_prompt(source)


def _grammar_of(rules: str | None, phrases: Iterable[str] | None) -> Grammar | None:
    if isinstance(rules, str) and _FILE_NAME.fullmatch(rules):
        raise GrammarError(f"grammar must be the rules' text, and {rules!r} names a file. Read it first.")
    return None if rules is None and phrases is None else Grammar(rules, phrases)


@lru_cache(maxsize=2)
def _engines_of_process(name: str | None, backend: str, process: int) -> Engines:
    return Engines(name, backend)


def _restored(engine: str | None, backend: str, prompt: Prompt, options: _Options) -> Recognizer:
    reader = object.__new__(Recognizer)
    reader._start(_engines_of_process(engine, backend, os.getpid()), prompt, options)
    return reader


def _decoder_config(
    engine: Engine, search: Search, beam: int | None, lm_weight: float | None
) -> DecoderConfig | None:
    if search not in get_args(Search):
        raise EngineError(f'search must be "auto" or "ctc", not {search!r}.')
    if beam is not None and not (isinstance(beam, int) and 1 <= beam <= MAX_BEAM):
        raise EngineError(f"beam must be a whole number from 1 to {MAX_BEAM}, not {beam!r}.")
    if lm_weight is not None and not (isinstance(lm_weight, Real) and 0 <= lm_weight <= 1):
        raise EngineError(f"lm_weight must be a number from 0 to 1, not {lm_weight!r}.")
    decoder = None if search == "ctc" else engine.manifest.decoder
    if lm_weight and not (decoder and decoder.lm):
        raise EngineError("lm_weight weighs a language model, and this reader uses none. Drop lm_weight.")
    if decoder is not None:
        config = DecoderConfig(decoder.kind, engine.text_tokenizer, beam)
        return config if lm_weight is None else replace(config, lm_weight=lm_weight)
    if beam is not None:
        raise EngineError("beam sets a decoder network's search, and this reader uses none. Drop beam.")
    return None

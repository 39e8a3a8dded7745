"""Whisper's text for a stretch of speech, and whether to trust it."""

import math
import re
import zlib
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from vsr_runtime import extras
from vsr_runtime.arrays import Floats
from vsr_runtime.decoding.joint_search import joint_search
from vsr_runtime.decoding.prefix import ScoredTokens, SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.errors import LabelError
from vsr_runtime.formats.manifest import LLM_TOKENIZER_FILE, DecoderSpec
from vsr_runtime.inference.kv_cache import TextModel
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.llm_tokenizer import LlmTokenizer
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.video import Span
from vsr_train.backbones.hub import quiet_transformers, snapshot
from vsr_train.data.transcribe.sound import RATE, is_loud, loudness_of
from vsr_train.data.transcribe.word_alignment import word_spans
from vsr_train.hardware import Hardware
from vsr_train.networks.llm_decoder import cache_of, cached

# Only the weights that transformers loads. Some repositories also hold variants, such as model.fp32-*.
_FILES = (
    "*config.json",
    LLM_TOKENIZER_FILE,
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
)
_EXAMPLES, _EXAMPLE_TOKENS = 4, 60
_BEAM = 8
_TOKENS_PER_SECOND = 10
_LEAST_CONFIDENCE = 0.5
# How far a grammar's best sentence may fall behind Whisper's own text, in log-probability per word.
_OUTSIDE_GRAMMAR = 2.0
# Text that compresses this well is Whisper repeating itself.
_REPETITION = 2.4
_SAID_IN_SEVERAL_WAYS = re.compile(r"\d{3}|\d[.:,/]\d|[$\u00a3\u20ac%&]|\b(Dr|Mr|Mrs|Ms|St)\.")


@dataclass(frozen=True)
class Heard:
    text: str
    confidence: float
    doubt: str = ""
    """Why the text should not be used as it is."""
    word_times: tuple[Span, ...] | None = None
    """For each of the text's spoken words, in seconds from the start of the sound."""


class Whisper:
    """With a grammar it chooses among its sentences, as it has never met such text as "bin blue at f two"."""

    def __init__(self, source: str, grammar: Grammar | None) -> None:
        extras.require("transcribe", "Labelling from the sound")
        from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

        folder, self._device = snapshot(source, _FILES, LabelError), Hardware.best().device
        try:
            with quiet_transformers():
                self._features = WhisperFeatureExtractor.from_pretrained(folder)
                self._network: Any = WhisperForConditionalGeneration.from_pretrained(
                    folder, dtype=torch.float32, use_safetensors=True, local_files_only=True
                )
            self._tokenizer = LlmTokenizer((folder / LLM_TOKENIZER_FILE).read_bytes())
            self._start = _start_tokens(self._network.generation_config)
        except Exception as error:  # transformers, safetensors and tokenizers share no narrower class
            raise LabelError(
                f"{source}: this is no Whisper model. Name one, such as openai/whisper-base."
            ) from error
        self._network.to(self._device)
        self._end = int(self._network.config.eos_token_id)
        self._stops = [token for mark in ".!?" for token in self._tokenizer.encode_after_word(mark)]
        self._graph = TokenGraph(grammar, self._tokenizer) if grammar else None
        self._examples: list[int] = []
        if grammar is not None:
            # Earlier text sets Whisper's style: lower case, and numbers as words.
            rng = np.random.default_rng(0)
            text = "".join(f" {' '.join(grammar.sample(rng))}." for _ in range(_EXAMPLES))
            examples = self._tokenizer.encode_after_word(text)[-_EXAMPLE_TOKENS:]
            self._examples = [self._network.generation_config.prev_sot_token_id, *examples]

    @torch.no_grad()
    def hear(self, sound: Floats) -> Heard:
        features = self._features(sound, sampling_rate=RATE, return_tensors="pt").input_features
        encoded = self._network.model.encoder(features.to(self._device)).last_hidden_state
        heard = self._text_in(encoded, len(sound) / RATE)
        if not (words := spoken_words(heard.text)):
            return heard
        loud, spelled = (
            is_loud(loudness_of(sound)),
            [self._tokenizer.encode_after_word(f" {w}") for w in words],
        )
        tokens = [token for word in spelled for token in word]
        if len(self._start) + len(tokens) > self._network.config.max_target_positions:
            return heard
        attention = self._attention(encoded, tokens, len(loud))
        return replace(heard, word_times=word_spans(attention, list(map(len, spelled)), loud))

    def _attention(self, encoded: torch.Tensor, tokens: list[int], steps: int) -> Floats:
        """(heads, tokens + 1, steps), of the heads that follow the speech, as each token is foretold."""
        config, decoder = self._network.config, self._network.model.decoder
        heads, layers = config.decoder_attention_heads, config.decoder_layers
        # Fine-tuned copies often lack the list, and those heads lie in the later layers.
        chosen = getattr(self._network.generation_config, "alignment_heads", None) or [
            (layer, head) for layer in range(layers // 2, layers) for head in range(heads)
        ]
        made: dict[Any, torch.Tensor] = {}

        def keep(projection: Any, _: Any, output: torch.Tensor) -> None:
            made[projection] = output[0].unflatten(1, (heads, -1))

        # Fused attention gives no weights, so they are made again from its queries and keys.
        with ExitStack() as hooks:
            for layer in decoder.layers:
                for projection in (layer.encoder_attn.q_proj, layer.encoder_attn.k_proj):
                    hooks.enter_context(projection.register_forward_hook(keep))
            text = torch.tensor([[*self._start, *tokens]], device=self._device)
            decoder(input_ids=text, encoder_hidden_states=encoded[:, : max(steps, 1)])
        scores = []
        for layer, head in chosen:
            attention = decoder.layers[layer].encoder_attn
            queries, keys = (
                made[attention.q_proj][len(self._start) - 1 :, head],
                made[attention.k_proj][:, head],
            )
            scores.append(queries @ keys.T / math.sqrt(keys.shape[1]))
        return torch.stack(scores).softmax(dim=-1).cpu().numpy()

    def _text_in(self, encoded: torch.Tensor, seconds: float) -> Heard:
        longest = 4 + math.ceil(seconds * _TOKENS_PER_SECOND)
        free = joint_search(self._text_model(encoded, []), None, SearchSpace(self._tokenizer), 1, longest)
        heard = self._judged(free[0]) if free else Heard("", 0.0, "Whisper's text does not end")
        if self._graph is None or not heard.text:
            return heard
        space = SearchSpace(self._tokenizer, self._graph)
        found = joint_search(self._text_model(encoded, self._examples), None, space, _BEAM, longest)
        words = self._tokenizer.spell(found[0].tokens).split() if found else []
        if not words or free[0].log_prob - found[0].log_prob > _OUTSIDE_GRAMMAR * len(words):
            return Heard(heard.text, heard.confidence, "it is not a sentence of the grammar")
        share = math.exp(found[0].log_prob - np.logaddexp.reduce([one.log_prob for one in found]))
        return Heard(" ".join(words), share, "" if share >= _LEAST_CONFIDENCE else "Whisper is unsure")

    def _judged(self, found: ScoredTokens) -> Heard:
        written = self._tokenizer.written(found.tokens).strip()
        text, confidence = " ".join(spoken_words(written)), math.exp(found.log_prob / (len(found.tokens) + 1))
        if not text or any(mark in written for mark in "[(*\u266a"):
            return Heard(text, confidence, "it may be no speech")
        if len(text) > _REPETITION * len(zlib.compress(text.encode())):
            return Heard(text, confidence, "Whisper repeats itself")
        if _SAID_IN_SEVERAL_WAYS.search(written):
            return Heard(written, confidence, "write its numbers and abbreviations as they were said")
        return Heard(text, confidence, "" if confidence >= _LEAST_CONFIDENCE else "Whisper is unsure")

    def _text_model(self, encoded: torch.Tensor, examples: list[int]) -> TextModel:
        from transformers import EncoderDecoderCache

        config, sound_cache = self._network.config, cache_of([])
        heads = config.decoder_attention_heads
        shape = (2 * config.decoder_layers, heads, config.d_model // heads)

        def step(*inputs: np.ndarray) -> tuple[Floats, Floats]:
            tokens, positions, blocked, past = (torch.from_numpy(one).to(self._device) for one in inputs)
            own = cache_of(past[:, None].unbind())
            states = self._network.model.decoder(
                input_ids=tokens[None].long(),
                attention_mask=blocked[None, None],
                position_ids=positions[None].long(),
                encoder_hidden_states=encoded,
                cache=EncoderDecoderCache(own, sound_cache),
            ).last_hidden_state
            # All that follows the end is timestamps and languages.
            log_probs = self._network.proj_out(states[0])[:, : self._end + 1].log_softmax(dim=-1)
            if examples:
                log_probs[:, self._end] = log_probs[:, [self._end, *self._stops]].logsumexp(dim=1)
            present = torch.cat([part[:, :, past.shape[2] :] for part in cached(own)])
            return log_probs.cpu().numpy(), present.cpu().numpy()

        spec = DecoderSpec(
            kind="attention",
            before=(*examples, *self._start),
            after=(),
            end=self._end,
            cache=shape,
            max_positions=config.max_target_positions,
        )
        return TextModel(spec, (), step)


def _start_tokens(settings: Any) -> list[int]:
    english = (
        [settings.lang_to_id["<|en|>"], settings.task_to_id["transcribe"]] if settings.is_multilingual else []
    )
    return [settings.decoder_start_token_id, *english, settings.no_timestamps_token_id]

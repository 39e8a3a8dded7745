"""An engine's graphs on one backend: the encoder, and any decoder and external language model."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.formats.manifest import CONTEXT_OUTPUTS, CROPS_INPUT, LENGTH_INPUT, STEP_INPUTS, DecoderSpec
from vsr_runtime.inference.backends.buckets import FRAMES, NEW_TOKENS, PAST_TOKENS, bucket_for, padded
from vsr_runtime.inference.backends.session import GpuSession, Session, Shapes
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.inference.kv_cache import MASKED_SCORE, KeysAndValues, TextModel

Inputs = Mapping[str, Floats]


class Graphs:
    def __init__(
        self,
        backend: str,
        sessions: Sequence[Session],
        decoder: DecoderSpec | None,
        frame_outputs: Sequence[str] = (),
    ) -> None:
        """Of the encoder's last outputs, only `frame_outputs` are passed on."""
        self._frame_outputs = frame_outputs
        self.backend, self._sessions, self._spec = backend, sessions, decoder

    @property
    def input_shapes(self) -> Shapes:
        return {name: shape for session in self._sessions for name, shape in session.input_shapes.items()}

    def encode(self, crops: Pixels, prompt: Inputs, length: int | None = None) -> Encoding:
        """crops: (T, H, W). Those past `length` are padding, and change nothing."""
        encoder, length = self._sessions[0], len(crops) if length is None else length
        if encoder.wants_buckets:
            crops = padded(crops, 0, bucket_for(len(crops), FRAMES))
        inputs = {CROPS_INPUT: crops[None], LENGTH_INPUT: np.array([length], np.int32)}
        log_probs, *rest = (output[0] for output in encoder.run(inputs, prompt))
        text_model = None
        if self._spec is not None:
            context, used, *rest = rest
            clip = dict(zip(CONTEXT_OUTPUTS, (context, used), strict=True))
            decoder, *lm = (_text_model(one, self._spec, clip, prompt) for one in self._sessions[1:])
            text_model = decoder.with_lm(*lm) if lm else decoder
        per_frame = {name: values[:length] for name, values in zip(self._frame_outputs, rest, strict=False)}
        return Encoding(log_probs[:length], text_model, **per_frame)


def _text_model(session: Session, spec: DecoderSpec, clip: Inputs, prompt: Inputs) -> TextModel:
    rows = np.flatnonzero(clip[CONTEXT_OUTPUTS[1]]).tolist()
    if not isinstance(session, GpuSession):
        return TextModel(spec, rows, partial(_step, session, clip, prompt))
    return TextModel(
        spec, rows, partial(_step_on_gpu, session, clip, prompt), partial(_gather_on_gpu, session)
    )


def _step(decoder: Session, clip: Inputs, prompt: Inputs, *step: np.ndarray) -> tuple[Floats, KeysAndValues]:
    next_token, present = decoder.run({**clip, **dict(zip(STEP_INPUTS, step, strict=True))}, prompt)
    return next_token, present


def _step_on_gpu(
    decoder: GpuSession,
    clip: Inputs,
    prompt: Inputs,
    tokens: np.ndarray,
    positions: np.ndarray,
    blocked: Floats,
    past: KeysAndValues,
) -> tuple[Floats, KeysAndValues]:
    """Keys and values stay on the device, padded to their buckets."""
    new, old = len(tokens), blocked.shape[1] - len(tokens)
    rows, earlier = bucket_for(new, NEW_TOKENS), bucket_for(old, PAST_TOKENS)
    if isinstance(past, np.ndarray):  # a search's first step
        past = padded(past, 2, earlier)
    wider = np.full((rows, earlier + rows), MASKED_SCORE, np.float32)
    wider[:new, :old], wider[:new, earlier : earlier + new] = blocked[:, :old], blocked[:, old:]
    next_token, present = _step(
        decoder, clip, prompt, padded(tokens, 0, rows), padded(positions, 0, rows), wider, past
    )
    return next_token[:new], present


def _gather_on_gpu(
    decoder: GpuSession, past: KeysAndValues, present: KeysAndValues, old: np.ndarray, new: np.ndarray
) -> KeysAndValues:
    # What a search's first step took as its past is on the host, and none of it is ever chosen.
    parts = [(tokens, chosen) for tokens, chosen in ((past, old), (present, new)) if len(chosen)]
    return decoder.gather(parts, bucket_for(len(old) + len(new), PAST_TOKENS))

"""The names and shapes of the weights in Auto-AVSR and its language model, as ours."""

import re

from torch import Tensor

_OLD_PREFIXES = {"encoder.frontend.": "frontend.", "encoder.embed.0.": "proj_encoder."}
_ATTENTION = {"linear_q": "query", "linear_k": "key", "linear_v": "value", "linear_out": "out"}
_FEED_FORWARD = {"w_1": "expand", "w_2": "out"}


def _under(theirs: str, ours: str, parts: dict[str, str]) -> dict[str, str]:
    return {f"{theirs}.{old}": f"{ours}.{new}" for old, new in parts.items()}


_SINGLE = {
    "frontend.frontend3D.0": "front_end.stem",
    "frontend.frontend3D.1": "front_end.stem_norm",
    "proj_encoder": "front_end.projection",
    "encoder.after_norm": "back_end.norm",
    "ctc.ctc_lo": "head",
    "decoder.embed.0": "decoder.embedding",
    "decoder.after_norm": "decoder.norm",
    "decoder.output_layer": "decoder.head",
}
_RESIDUAL = {
    "conv1": "conv1",
    "bn1": "norm1",
    "conv2": "conv2",
    "bn2": "norm2",
    **_under("downsample", "shortcut", {"0": "0", "1": "1"}),
}
_CONVOLUTION = {
    "pointwise_cov1": "expand",
    "depthwise_conv": "depthwise",
    "norm": "depthwise_norm",
    "pointwise_cov2": "out",
}
_CONFORMER = {
    "norm_ff_macaron": "opening.norm",
    **_under("feed_forward_macaron", "opening", _FEED_FORWARD),
    "norm_mha": "attention.norm",
    "self_attn": "attention",
    **_under("self_attn", "attention", {**_ATTENTION, "linear_pos": "position"}),
    "norm_conv": "convolution.norm",
    **_under("conv_module", "convolution", _CONVOLUTION),
    "norm_ff": "feed_forward.norm",
    **_under("feed_forward", "feed_forward", _FEED_FORWARD),
    "norm_final": "norm",
}
_DECODER = {
    "norm1": "to_text.norm",
    **_under("self_attn", "to_text", _ATTENTION),
    "norm2": "to_lips.norm",
    **_under("src_attn", "to_lips", _ATTENTION),
    "norm3": "feed_forward.norm",
    **_under("feed_forward", "feed_forward", _FEED_FORWARD),
}
_LM_SINGLE = {
    "embed": "embedding",
    "encoder.embed.0": "projection",
    "encoder.embed.1": "projection_norm",
    "encoder.after_norm": "norm",
    "decoder": "head",
}
_LM_LAYER = {
    "norm_mha": "attention.norm",
    **_under("self_attn", "attention", _ATTENTION),
    "norm_ff": "feed_forward.norm",
    **_under("feed_forward", "feed_forward", _FEED_FORWARD),
}
_TENSORS = {"pos_bias_u": "content_bias", "pos_bias_v": "position_bias"}
_REPEATED = re.compile(
    r"(frontend\.trunk\.layer([1-9])|encoder\.encoders|decoder\.decoders)\.([0-9]{1,3})\.(.+)"
)


def in_new_layout(key: str) -> str:
    for old, new in _OLD_PREFIXES.items():
        if key.startswith(old):
            return new + key.removeprefix(old)
    return key


def our_name(key: str) -> str | None:
    """For a key of the new layout. None if it is none of Auto-AVSR's."""
    module, _, tensor = key.rpartition(".")
    tensor = _TENSORS.get(tensor, tensor)
    if module in _SINGLE:
        return f"{_SINGLE[module]}.{tensor}"
    if not (match := _REPEATED.fullmatch(module)):
        return None
    group, stage, index, part = match.groups()
    if stage:
        stack, parts = f"front_end.blocks.{2 * (int(stage) - 1) + int(index)}", _RESIDUAL
    elif group.startswith("encoder"):
        stack, parts = f"back_end.blocks.{index}", _CONFORMER
    else:
        stack, parts = f"decoder.layers.{index}", _DECODER
    return f"{stack}.{parts[part]}.{tensor}" if part in parts else None


def our_lm_name(key: str) -> str | None:
    module, _, tensor = key.rpartition(".")
    if module in _LM_SINGLE:
        return f"{_LM_SINGLE[module]}.{tensor}"
    match = re.fullmatch(r"encoder\.encoders\.([0-9]{1,3})\.(.+)", module)
    return f"layers.{match[1]}.{_LM_LAYER[match[2]]}.{tensor}" if match and match[2] in _LM_LAYER else None


def in_our_shape(name: str, weight: Tensor) -> Tensor:
    """The 3D stem runs over stacked frames, and the 1D convolutions as linear or 2D layers."""
    if weight.ndim == 5:
        return weight.transpose(1, 2).flatten(1, 2)
    if weight.ndim == 3:
        return weight[:, :, None] if ".depthwise." in name else weight.squeeze(2)
    return weight

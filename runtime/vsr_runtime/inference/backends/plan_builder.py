"""Builds a TensorRT plan from an ONNX graph. The graph's own types set the precision."""

from pathlib import Path
from typing import Any

from vsr_runtime.inference.backends.buckets import FRAMES, NEW_TOKENS, PAST_TOKENS
from vsr_runtime.inference.backends.tensorrt_library import TensorRt
from vsr_runtime.limits import MAX_STEPS

# For each input's varying axes: the least, the usual and the greatest size.
_NEW, _PAST = (NEW_TOKENS[0], 48, NEW_TOKENS[-1]), (PAST_TOKENS[0], 128, PAST_TOKENS[-1])
_ROWS = (1, 80, MAX_STEPS)
RANGES: dict[str, list[tuple[int, ...]]] = {
    "crops": [(FRAMES[0], 80, FRAMES[-1])],
    "context": [_ROWS],
    "context_used": [_ROWS],
    "tokens": [_NEW],
    "positions": [_NEW],
    "blocked": [_NEW, tuple(new + past for new, past in zip(_NEW, _PAST, strict=True))],
    "past": [_PAST],
}
BUILD_VERSION = 2
"""Part of a plan's name. Raise it when plans that were built before a change here must not be used."""


def build_plan(library: TensorRt, graph: Path, timings: bytes = b"") -> tuple[bytes, bytes]:
    """The plan, and `timings` with what this build measured. TensorRT-RTX measures nothing."""
    api = library.api
    try:
        builder = api.Builder(library.logger)
    except (TypeError, RuntimeError) as error:  # pybind11 raises these when the factory returns null
        raise library.failure("cannot start without a GPU and its driver") from error
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, library.logger)
    if not parser.parse_from_file(str(graph)):
        library.errors[:] = [parser.get_error(0).desc()] if parser.num_errors else []
        raise library.failure(f"cannot read {graph}")
    _take_shapes_after_casts(api, network)
    config = builder.create_builder_config()
    # TF32 keeps ten bits of a float32. That ruins a network which subtracts a blurred picture from itself.
    config.clear_flag(api.BuilderFlag.TF32)
    if library.rtx:  # otherwise it may allocate as it runs, which a CUDA graph cannot record
        config.set_flag(api.BuilderFlag.REQUIRE_USER_ALLOCATION)
    config.add_optimization_profile(_profile(builder, network))
    if not library.rtx:
        cache = config.create_timing_cache(timings)
        if cache is None or not config.set_timing_cache(cache, False):  # damaged, or another GPU's
            cache = config.create_timing_cache(b"")
            config.set_timing_cache(cache, False)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise library.failure(f"cannot build {graph}")
    return bytes(plan), b"" if library.rtx else bytes(config.get_timing_cache().serialize())


def _take_shapes_after_casts(api: Any, network: Any) -> None:
    """TensorRT lets a uint8 input feed only a cast, and an exported graph also asks the crops' length."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    cast = {
        layer.get_input(0).name: layer.get_output(0)
        for layer in layers
        if layer.type == api.LayerType.CAST and layer.get_input(0).dtype == api.DataType.UINT8
    }
    for layer in layers:
        if layer.type == api.LayerType.SHAPE and (name := layer.get_input(0).name) in cast:
            layer.set_input(0, cast[name])


def _profile(builder: Any, network: Any) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.name in RANGES:
            shapes = []
            for bound in range(3):
                sizes = (axis[bound] for axis in RANGES[tensor.name])
                shapes.append([next(sizes) if size < 0 else size for size in tensor.shape])
            profile.set_shape(tensor.name, *shapes)
    return profile

"""Cuts a large encoder's graph for a processor, so that no part runs more often than its inputs change.

The front half runs once for each frame of a stream, and what it derives from a prompt once for each user.
"""

from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from vsr_calibration.graph_edits import fed_by, operands
from vsr_calibration.winograd import to_winograd
from vsr_runtime.formats.manifest import (
    BACK_HALF_FILE,
    CLIP_INPUTS,
    CROPS_INPUT,
    FRONT_FEATURES,
    FRONT_HALF_FILE,
    PROMPT_TERMS_FILE,
)


def write_halves(graph: Path) -> None:
    """Beside `graph`, whose file of weights they share."""
    front, back = ir.load(graph), ir.load(graph)
    _as_input(back.graph, _front_features(back.graph))
    _save(back, graph.with_name(BACK_HALF_FILE))

    front.graph.outputs[:] = [_front_features(front.graph)]
    RemoveUnusedNodesPass()(front)
    terms = ir.from_proto(ir.to_proto(front))
    assert isinstance(terms, ir.Model)
    if outputs := _prompt_terms(terms.graph):
        terms.graph.outputs[:] = outputs
        _save(terms, graph.with_name(PROMPT_TERMS_FILE), drop_unused_inputs=True)
        for value in _prompt_terms(front.graph):
            _as_input(front.graph, value)
    to_winograd(front.graph)
    _save(front, graph.with_name(FRONT_HALF_FILE), drop_unused_inputs=True)


def _front_features(graph: ir.Graph) -> ir.Value:
    """The last value through which all of the clip flows. The graph's `features` branch off there."""
    crops = next(one for one in graph.inputs if one.name == CROPS_INPUT)
    data = fed_by(graph, [crops])
    uses_left = {value: sum(user.outputs[0] in data for user, _ in value.uses()) for value in data}
    alive, cut_points = {crops}, list[ir.Value]()
    for node in (node for node in graph if node.outputs[0] in data):
        for value in (one for one in operands(node) if one in data):
            uses_left[value] -= 1
        alive = {one for one in (*alive, *node.outputs) if uses_left[one] or one.is_graph_output()}
        cut_points += alive if len(alive) == 1 else ()
    features = next(one for one in reversed(cut_points) if one.shape is not None and len(one.shape) == 3)
    features.name = FRONT_FEATURES
    return features


def _prompt_terms(graph: ir.Graph) -> list[ir.Value]:
    """What is computed from the prompt alone and then meets the clip, such as the response to a ring."""
    of_clip = fed_by(graph, (one for one in graph.inputs if one.name in CLIP_INPUTS), through_shapes=True)
    of_prompt = fed_by(graph, (one for one in graph.inputs if one.name not in CLIP_INPUTS)) - of_clip
    met = (value for node in graph if node.outputs[0] in of_clip for value in operands(node))
    return [value for value in dict.fromkeys(met) if value in of_prompt and not value.is_graph_input()]


def _as_input(graph: ir.Graph, value: ir.Value) -> None:
    given = ir.Value(name=value.name, type=value.type, shape=value.shape)
    graph.inputs.append(given)
    ir.convenience.replace_all_uses_with(value, given)


def _save(model: ir.Model, path: Path, drop_unused_inputs: bool = False) -> None:
    model.graph.sort()
    RemoveUnusedNodesPass()(model)
    if drop_unused_inputs:
        model.graph.inputs[:] = [value for value in model.graph.inputs if value.uses()]
    NameFixPass()(model)
    ir.save(model, path)

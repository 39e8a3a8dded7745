"""Cuts an encoder's graph behind its front end, so that a stream need not run that twice on a frame."""

from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from vsr_calibration.graph_edits import fed_by, operands
from vsr_runtime.formats.manifest import BACK_HALF_FILE, CROPS_INPUT, FRONT_FEATURES, FRONT_HALF_FILE


def write_halves(graph: Path) -> None:
    """Beside `graph`, whose file of weights they share."""
    front, back = ir.load(graph), ir.load(graph)
    features = _front_features(front.graph)
    features.name = FRONT_FEATURES
    front.graph.outputs.clear()
    front.graph.outputs.append(features)

    features = _front_features(back.graph)
    given = ir.Value(name=FRONT_FEATURES, type=features.type, shape=features.shape)
    back.graph.inputs.append(given)
    ir.convenience.replace_all_uses_with(features, given)

    for model, name in ((front, FRONT_HALF_FILE), (back, BACK_HALF_FILE)):
        RemoveUnusedNodesPass()(model)
        ir.save(model, graph.with_name(name))


def _front_features(graph: ir.Graph) -> ir.Value:
    """The last value through which all of the clip flows. The graph's `features` branch off there."""
    crops = next(one for one in graph.inputs if one.name == CROPS_INPUT)
    data = fed_by(graph, [crops])
    uses_left = {value: sum(user.outputs[0] in data for user, _ in value.uses()) for value in data}
    alive, narrows = {crops}, list[ir.Value]()
    for node in (node for node in graph if node.outputs[0] in data):
        for value in (one for one in operands(node) if one in data):
            uses_left[value] -= 1
        alive = {one for one in (*alive, *node.outputs) if uses_left[one] or one.is_graph_output()}
        narrows += alive if len(alive) == 1 else ()
    return next(one for one in reversed(narrows) if one.shape is not None and len(one.shape) == 3)

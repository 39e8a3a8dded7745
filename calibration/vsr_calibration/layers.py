"""The layers of a graph that do its heavy work."""

import onnx_ir as ir

from vsr_calibration.graph_edits import fed_by, operands, weights_of
from vsr_runtime.formats.manifest import CLIP_INPUTS, CROPS_INPUT, LENGTH_INPUT

# Below this many weights, converting a layer's input costs more than the layer.
_FEWEST_WEIGHTS = 4096
_ON_MAPS = {"Add", "Mul", "Sigmoid", "Relu", "Clip", "MaxPool"}


class Layers:
    def __init__(self, graph: ir.Graph) -> None:
        self.data = fed_by(
            graph, (one for one in graph.inputs if one.name in set(CLIP_INPUTS) - {LENGTH_INPUT})
        )
        """What depends on the clip or the text, and not on the prompt alone."""
        on_data = [node for node in graph if node.inputs and node.inputs[0] in self.data]
        self.convolutions = [
            n for n in on_data if n.op_type == "Conv" and n.attributes.get_int("group", 1) == 1
        ]
        self.learned = self.data
        """The same, but for the normalisation of the frames, which needs full precision."""
        if any(one.name == CROPS_INPUT for one in graph.inputs):
            self.learned = fed_by(graph, (node.outputs[0] for node in self.convolutions))
        self.products = [node for node in on_data if node.inputs[0] in self.learned and _is_linear(node)]
        maps = {node.outputs[0] for node in self.convolutions}
        self.on_maps = []
        """The front end's activations, sums and pooling."""
        for node in graph:
            if node.op_type in _ON_MAPS and maps.intersection(operands(node)):
                self.on_maps.append(node)
                maps.add(node.outputs[0])

    @property
    def heavy(self) -> list[ir.Node]:
        return self.convolutions + self.products


def _is_linear(node: ir.Node) -> bool:
    weights = weights_of(operands(node)[1]) if node.op_type == "MatMul" else None
    return weights is not None and weights.ndim == 2 and weights.size >= _FEWEST_WEIGHTS

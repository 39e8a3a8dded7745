"""Remake the graph with which the cuda backend selects a decoder's keys and values on the device."""

import onnx

from vsr_runtime.inference.backends.onnx_cuda import GATHER_GRAPH

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
gather (float[?, ?, ?, ?] first, float[?, ?, ?, ?] second, int64[?] chosen) => (float[?, ?, ?, ?] gathered) {
    joined = Concat<axis = 2>(first, second)
    gathered = Gather<axis = 2>(joined, chosen)
}
"""

onnx.save(onnx.parser.parse_model(GRAPH), GATHER_GRAPH)

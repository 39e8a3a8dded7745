"""Remake the runtime's ONNX face models from Google's own packages.

    pip install tflite onnx
    pip download --no-deps mediapipe==0.10.21
    npm pack @mediapipe/face_detection@0.4.1657300184
    python tools/convert_face_models.py mediapipe-0.10.21-*.whl mediapipe-face_detection-*.tgz

Each converted graph takes one uint8 RGB picture, (1, H, W, 3), and scales it itself.
"""

import argparse
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tflite
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

MODELS = Path(__file__).parents[1] / "runtime/vsr_runtime/vision/face_models"
TFLITE_DTYPES = {0: np.float32, 1: np.float16, 2: np.int32}


class Converter:
    """Rewrites TFLite's channels-last operators as channels-first ONNX, one method per operator."""

    def __init__(self, flatbuffer: bytes) -> None:
        self.model = tflite.Model.GetRootAsModel(flatbuffer, 0)
        self.graph = self.model.Subgraphs(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.names: dict[int, str] = {}
        self.dequantized: dict[int, NDArray[Any]] = {}
        self.scales: dict[str, NDArray[Any]] = {}
        """A tensor's true value is this positive factor, one for each channel, times its computed value."""

    def convert(self, darkest: float) -> onnx.ModelProto:
        """`darkest` is what the model wants for pixel value 0; 255 becomes 1."""
        source = self.graph.Inputs(0)
        pixels = self.emit("Transpose", ["picture"], perm=[0, 3, 1, 2])
        pixels = self.emit("Cast", [pixels], to=TensorProto.FLOAT)
        if darkest:
            pixels = self.emit("Mul", [pixels, self.weight(np.array((1 - darkest) / 255, np.float32))])
            pixels = self.emit("Add", [pixels, self.weight(np.array(darkest, np.float32))])
        else:
            self.scales[pixels] = np.full(3, 1 / 255, np.float32)
        self.names[source] = pixels
        for index in range(self.graph.OperatorsLength()):
            op = self.graph.Operators(index)
            kind = tflite.opcode2name(self.model.OperatorCodes(op.OpcodeIndex()).BuiltinCode())
            if kind == "DEQUANTIZE":
                self.dequantized[op.Outputs(0)] = self.constant(op.Inputs(0)).astype(np.float32)
            else:
                self.names[op.Outputs(0)] = getattr(self, kind.lower())(op)
        outputs = []
        for name, index in zip(("points", "scores"), self.graph.OutputsAsNumpy(), strict=True):
            self.nodes.append(helper.make_node("Flatten", [self.names[index]], [name]))
            size = int(np.prod(self.shape(index)))
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]))
        picture = helper.make_tensor_value_info("picture", TensorProto.UINT8, self.shape(source))
        graph = helper.make_graph(self.nodes, "mediapipe", [picture], outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def shape(self, index: int) -> list[int]:
        return [int(size) for size in self.graph.Tensors(index).ShapeAsNumpy()]

    def constant(self, index: int) -> NDArray[Any]:
        if index in self.dequantized:
            return self.dequantized[index]
        tensor = self.graph.Tensors(index)
        data = self.model.Buffers(tensor.Buffer()).DataAsNumpy().tobytes()
        return np.frombuffer(data, TFLITE_DTYPES[tensor.Type()]).reshape(self.shape(index))

    def weight(self, value: NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def emit(self, kind: str, inputs: list[str], **attributes: Any) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def scaled(self, name: str, scale: NDArray[Any] | None) -> str:
        if scale is not None:
            self.scales[name] = scale
        return name

    def operand(self, op: Any, position: int = 0) -> str:
        return self.names[op.Inputs(position)]

    def activate(self, name: str, options: Any) -> str:
        activation = options.FusedActivationFunction()
        if activation == tflite.ActivationFunctionType.RELU:
            return self.emit("Relu", [name])
        if activation != tflite.ActivationFunctionType.NONE:
            raise NotImplementedError(f"fused activation {activation}")
        return name

    def window(self, op: Any, options: Any, kernel: tuple[int, ...]) -> dict[str, list[int]]:
        strides = [options.StrideH(), options.StrideW()]
        before, after = self.shape(op.Inputs(0))[1:3], self.shape(op.Outputs(0))[1:3]
        total = [max((after[i] - 1) * strides[i] + kernel[i] - before[i], 0) for i in (0, 1)]
        pads = [pad // 2 for pad in total] + [pad - pad // 2 for pad in total]
        return {"kernel_shape": list(kernel), "strides": strides, "pads": pads}

    def convolve(self, op: Any, options: Any, kernel: NDArray[Any], group: int) -> str:
        if (scale := self.scales.get(self.operand(op))) is not None:
            kernel = kernel * scale.reshape(group, -1, 1, 1)
        inputs = [self.operand(op), self.weight(kernel), self.weight(self.constant(op.Inputs(2)))]
        window = self.window(op, options, kernel.shape[2:])
        return self.activate(self.emit("Conv", inputs, group=group, **window), options)

    def conv_2d(self, op: Any) -> str:
        kernel = self.constant(op.Inputs(1)).transpose(0, 3, 1, 2)
        return self.convolve(op, options_of(op, tflite.Conv2DOptions), kernel, group=1)

    def depthwise_conv_2d(self, op: Any) -> str:
        kernel = self.constant(op.Inputs(1)).transpose(3, 0, 1, 2)
        return self.convolve(op, options_of(op, tflite.DepthwiseConv2DOptions), kernel, group=len(kernel))

    def max_pool_2d(self, op: Any) -> str:
        options = options_of(op, tflite.Pool2DOptions)
        window = self.window(op, options, (options.FilterHeight(), options.FilterWidth()))
        pooled = self.activate(self.emit("MaxPool", [self.operand(op)], **window), options)
        return self.scaled(pooled, self.scales.get(self.operand(op)))

    def add(self, op: Any) -> str:
        operands = [self.operand(op), self.operand(op, 1)]
        skip, branch = sorted(operands, key=lambda name: name not in self.scales)
        if (scale := self.scales.get(skip)) is not None:  # the branch's convolution takes on the same scale
            (conv,) = (node for node in self.nodes if node.output[0] == branch and node.op_type == "Conv")
            for weight in (one for one in self.weights if one.name in conv.input):
                weight.CopyFrom(
                    numpy_helper.from_array((numpy_helper.to_array(weight).T / scale).T, weight.name)
                )
        return self.scaled(
            self.activate(self.emit("Add", operands), options_of(op, tflite.AddOptions)), scale
        )

    def relu(self, op: Any) -> str:
        return self.emit("Relu", [self.operand(op)])

    def prelu(self, op: Any) -> str:
        # a*x + (1-a)*relu(x) as convolutions stays in ONNX Runtime's fast blocked layout; PRelu leaves it.
        slope, scale = self.constant(op.Inputs(1)).ravel(), self.scales.get(self.operand(op), np.float32(1))

        def times(name: str, factors: NDArray[Any]) -> str:
            return self.emit("Conv", [name, self.weight(factors.reshape(-1, 1, 1, 1))], group=len(factors))

        if (slope < 1).all():  # then the next layers can take on the factor 1-a, which saves a convolution
            total = self.emit("Add", [times(self.operand(op), slope / (1 - slope)), self.relu(op)])
            return self.scaled(total, scale * (1 - slope))
        return self.emit(
            "Add", [times(self.operand(op), scale * slope), times(self.relu(op), scale * (1 - slope))]
        )

    def pad(self, op: Any) -> str:
        pads = self.constant(op.Inputs(1))[[0, 3, 1, 2]].T.astype(np.int64).ravel()
        if (scale := self.scales.get(self.operand(op))) is None:
            return self.emit("Pad", [self.operand(op), self.weight(pads)])
        # Only channels are padded. As a convolution that stays in the blocked layout, and applies the scale.
        widening = np.pad(np.diag(scale), np.array([pads[1::4], (0, 0)]))
        return self.emit("Conv", [self.operand(op), self.weight(widening[..., None, None])])

    def resize_bilinear(self, op: Any) -> str:
        options = options_of(op, tflite.ResizeBilinearOptions)
        mode = "half_pixel" if options.HalfPixelCenters() else "asymmetric"
        sizes = self.weight(np.array(self.shape(op.Outputs(0)), np.int64)[[0, 3, 1, 2]])
        inputs = [self.operand(op), "", "", sizes]
        return self.emit("Resize", inputs, mode="linear", coordinate_transformation_mode=mode)

    def reshape(self, op: Any) -> str:
        channels_last = self.emit("Transpose", [self.operand(op)], perm=[0, 2, 3, 1])
        shape = self.weight(np.array(self.shape(op.Outputs(0)), np.int64))
        return self.emit("Reshape", [channels_last, shape])

    def concatenation(self, op: Any) -> str:
        operands = [self.operand(op, position) for position in range(op.InputsLength())]
        return self.emit("Concat", operands, axis=options_of(op, tflite.ConcatenationOptions).Axis())


def options_of(op: Any, kind: Any) -> Any:
    options = kind()
    options.Init(op.BuiltinOptions().Bytes, op.BuiltinOptions().Pos)
    return options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("npm_package", type=Path)
    arguments = parser.parse_args()
    with zipfile.ZipFile(arguments.wheel) as wheel, tarfile.open(arguments.npm_package) as package:
        near = wheel.read("mediapipe/modules/face_detection/face_detection_short_range.tflite")
        mesh = wheel.read("mediapipe/modules/face_landmark/face_landmark.tflite")
        far = package.extractfile("package/face_detection_full_range.tflite")
        assert far is not None
        sources = {"short_range": (near, -1.0), "full_range": (far.read(), -1.0), "mesh": (mesh, 0.0)}
        (MODELS / "LICENSE").write_bytes(wheel.read("mediapipe-0.10.21.dist-info/LICENSE"))
    for name, (flatbuffer, darkest) in sources.items():
        model = Converter(flatbuffer).convert(darkest)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, MODELS / f"{name}.onnx")


if __name__ == "__main__":
    main()

"""An ONNX graph that picks tokens from keys and values, so that ONNX Runtime does it on the device.

The runtime has no onnx package, so these two nodes are written as protobuf, by onnx.proto's field numbers.
"""

INPUTS, OUTPUT = ("first", "second", "chosen"), "gathered"
_FLOAT, _INT64, _INT_ATTRIBUTE = 1, 7, 2
_IR_VERSION, _OPSET, _TOKEN_AXIS = 8, 17, 2


def gather_graph() -> bytes:
    """gathered = concatenate([first, second], axis=2).take(chosen, axis=2)"""
    first, second, chosen = INPUTS
    nodes = _node("Concat", (first, second), "joined") + _node("Gather", ("joined", chosen), OUTPUT)
    inputs = [_tensor(first, _FLOAT), _tensor(second, _FLOAT), _tensor(chosen, _INT64)]
    graph = nodes + _field(2, "gather") + b"".join(_field(11, one) for one in inputs)
    graph += _field(12, _tensor(OUTPUT, _FLOAT))
    return _field(1, _IR_VERSION) + _field(7, graph) + _field(8, _field(2, _OPSET))


def _node(operator: str, inputs: tuple[str, ...], output: str) -> bytes:
    axis = _field(1, "axis") + _field(3, _TOKEN_AXIS) + _field(20, _INT_ATTRIBUTE)
    wiring = b"".join(_field(1, name) for name in inputs) + _field(2, output)
    return _field(1, wiring + _field(4, operator) + _field(5, axis))


def _tensor(name: str, element_type: int) -> bytes:
    return _field(1, name) + _field(2, _field(1, _field(1, element_type)))


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number // 128)

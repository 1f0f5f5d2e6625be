"""A regulator as ONNX, in float32 and in plain operators that small runtimes have."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnedge.deploy.regulator import Regulator
from nnedge.errors import InputError
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP

try:
    import onnx
    from onnx import helper, numpy_helper
except ModuleNotFoundError:
    raise InputError("ONNX needs an extra; install it with: pip install 'nnedge[onnx]'") from None

OPSET, IR_VERSION = 13, 7  # of 2020, since PLC runtimes are slow to follow
_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> str:
        """Operands are the names of earlier results, or constants."""
        name = f"{operator.lower()}_{len(self.nodes)}"
        names = [operand if isinstance(operand, str) else f"{name}_{n}" for n, operand in enumerate(operands)]
        for operand, constant in zip(operands, names, strict=True):
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), constant))
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name


def write_onnx(regulator: Regulator, path: Path) -> None:
    fixed = regulator.network if isinstance(regulator.network, FixedMLP) else None
    network = regulator.network if isinstance(regulator.network, MLP) else MLP.from_fixed(regulator.network)
    graph, (inputs, outputs) = _Graph(), network.scaling

    def saturated(signal: str, side: int) -> str:
        """Fixed point holds its inputs and outputs within 16 bits."""
        if fixed is None:
            return signal
        word = float(fixed.word_scaling[side].scale[0] / fixed.scaling[side].scale[0])
        return graph.add("Clip", signal, -32768 * word, 32767 * word)

    offsets = inputs.offset.astype(np.float32)
    centred = graph.add("Sub", graph.add("Sub", "inputs", offsets), inputs.offset - offsets)
    signal = scaled = saturated(graph.add("Div", centred, inputs.scale), 0)
    layers = list(zip(network.matrices(), network.shape.activations, strict=True))
    for number, (matrix, activation) in enumerate(layers, 1):
        if network.shape.linear_path and number == len(layers):
            signal = graph.add("Concat", signal, scaled, axis=1)
        signal = graph.add("Gemm", signal, matrix[:-1], matrix[-1])
        if activation.name != "linear":
            signal = graph.add(_OPERATORS[activation.name], signal)
    signal = graph.add("Add", graph.add("Mul", saturated(signal, 1), outputs.scale), outputs.offset)
    if limits := regulator.limits:
        graph.add("Min", graph.add("Max", signal, limits.low), limits.high)
    graph.nodes[-1].output[0] = "outputs"

    ends = (
        [helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, ["rows", width], ", ".join(tags))]
        for end, width, tags in (
            ("inputs", network.inputs, regulator.inputs),
            ("outputs", network.outputs, regulator.outputs if regulator.law is None else ["the law's gains"]),
        )
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "nnedge", next(ends), next(ends), graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="nnedge",
    )
    onnx.checker.check_model(model, full_check=True)
    path.write_bytes(model.SerializeToString())

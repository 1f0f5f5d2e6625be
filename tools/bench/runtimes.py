"""An MLP rebuilt in the inference runtimes that we race against, each on one thread."""

from typing import Any

import numpy as np

from nnedge import MLP
from tools.bench.peers import peer


def onnx_session(net: MLP) -> Any:
    """Takes "x". Like the next, it leaves out the scaling, which is work that only we then do."""
    onnx, runtime = peer("onnx"), peer("onnxruntime")
    constants: list[Any] = []
    nodes, signal = [], "x"
    for number, matrix in enumerate(net.matrices()):
        names = [f"weights{number}", f"biases{number}"]
        parts = matrix[:-1].astype(np.float32), matrix[-1].astype(np.float32)
        constants += map(onnx.numpy_helper.from_array, parts, names)
        nodes.append(onnx.helper.make_node("Gemm", [signal, *names], [signal := f"sum{number}"]))
        if net.shape.activations[number].name == "sigmoid":
            nodes.append(onnx.helper.make_node("Sigmoid", [signal], [signal := f"output{number}"]))
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None, net.inputs])
    y = onnx.helper.make_tensor_value_info(signal, onnx.TensorProto.FLOAT, [None, net.outputs])
    graph = onnx.helper.make_graph(nodes, "mlp", [x], [y], constants)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def litert_interpreter(net: MLP, rows: int) -> tuple[Any, int]:
    """The interpreter, whose input is tensor 0, and the number of its output tensor."""
    schema = peer("ai_edge_litert.schema_py_generated")
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators = [], []
    for code in (schema.BuiltinOperator.FULLY_CONNECTED, schema.BuiltinOperator.LOGISTIC):
        model.operatorCodes.append(schema.OperatorCodeT())
        model.operatorCodes[-1].builtinCode = model.operatorCodes[-1].deprecatedBuiltinCode = code

    def tensor(shape: tuple[int, ...], values: Any = None) -> int:
        graph.tensors.append(made := schema.TensorT())
        made.shape, made.type = list(shape), schema.TensorType.FLOAT32
        if values is not None:
            made.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.astype(np.float32).tobytes(), np.uint8)
        return len(graph.tensors) - 1

    def operator(code: int, inputs: list[int], units: int) -> int:
        graph.operators.append(made := schema.OperatorT())
        made.opcodeIndex, made.inputs, made.outputs = code, inputs, [output := tensor((rows, units))]
        if code == 0:
            made.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
            made.builtinOptions = schema.FullyConnectedOptionsT()
        return output

    signal = tensor((rows, net.inputs))
    for matrix, activation in zip(net.matrices(), net.shape.activations, strict=True):
        weights, biases = matrix[:-1].T, matrix[-1]
        signal = operator(
            0, [signal, tensor(weights.shape, weights), tensor(biases.shape, biases)], len(biases)
        )
        if activation.name == "sigmoid":
            signal = operator(1, [signal], len(biases))
    graph.inputs, graph.outputs = [0], [signal]
    builder = peer("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = peer("ai_edge_litert.interpreter").Interpreter(
        model_content=bytes(builder.Output()), num_threads=1
    )
    interpreter.allocate_tensors()
    return interpreter, signal

"""Writes small .tflite files.

    g = Graph()
    x = g.input("x", [None, 3])
    g.output("y", g.add(x, g.constant(np.float32([1, 2, 3]))))
    g.save(tmp_path / "model.tflite")

A dimension of None is dynamic. `quantization` is (scale, zero point), or (scales, zero points, axis).
The functions at the end make whole models.
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


@dataclass
class Tensor:
    index: int
    shape: list
    dtype: str
    quantization: tuple | None


def _table(kind, **fields):
    table = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(table, name), f"{kind} has no field {name}"
        setattr(table, name, value)
    return table


def _quantization_table(scale, zero_point, axis=0):
    return _table(
        "QuantizationParameters",
        scale=np.atleast_1d(scale).tolist(),
        zeroPoint=np.atleast_1d(zero_point).tolist(),
        quantizedDimension=axis,
    )


class Graph:
    """One subgraph. Without a `signature`, inputs and outputs have only their tensors' names."""

    def __init__(self, signature="serving_default"):
        self.signature = signature
        self.inputs = {}
        self.outputs = {}
        self.stored_order = None  # the outputs' names as the subgraph lists them, if not in order
        self._tensors = []
        self._constants = {}
        self._operators = []

    def tensor(self, shape, dtype=np.float32, quantization=None):
        dtype = dtype if dtype in ("resource", "string") else np.dtype(dtype).name
        index = len(self._tensors)
        self._tensors.append(
            _table(
                "Tensor",
                name=f"tensor_{index}",
                type=getattr(schema.TensorType, dtype.upper()),
                shape=[1 if size is None else size for size in shape],
                shapeSignature=[-1 if size is None else size for size in shape] if None in shape else None,
                hasRank=True,
                quantization=quantization and _quantization_table(*quantization),
            )
        )
        return Tensor(index, list(shape), dtype, quantization)

    def constant(self, array, quantization=None):
        array = np.asarray(array)
        tensor = self.tensor(array.shape, array.dtype, quantization)
        self._constants[tensor.index] = array.tobytes()
        return tensor

    def variable(self, shape):
        """State that starts as zeros, as a recurrent layer has."""
        tensor = self.tensor(shape)
        self._tensors[tensor.index].isVariable = True
        return tensor

    def input(self, name, shape, dtype=np.float32, quantization=None, tensor_name=None):
        """Its tensor is named as TensorFlow's converter would, unless `tensor_name` is given."""
        tensor = self.inputs[name] = self.tensor(shape, dtype, quantization)
        usual = f"{self.signature}_{name}:0" if self.signature else name
        self._tensors[tensor.index].name = tensor_name or usual
        return tensor

    def output(self, name, tensor, tensor_name=None):
        usual = f"StatefulPartitionedCall:{len(self.outputs)}" if self.signature else name
        if all(tensor is not other for other in [*self.inputs.values(), *self.outputs.values()]):
            self._tensors[tensor.index].name = tensor_name or usual
        self.outputs[name] = tensor

    def op(self, code, inputs, shape=None, dtype=None, quantization=None, options=None, **fields):
        """Any operator of one output, which is like the first input unless told otherwise:

        g.op("SOFTMAX", [x], options="SoftmaxOptions", beta=1.0)

        A `code` that is not built in is a custom operator. An input of None is left out.
        """
        if quantization is None and dtype is None:
            quantization = inputs[0].quantization
        shape = inputs[0].shape if shape is None else shape
        result = self.tensor(shape, dtype or inputs[0].dtype, quantization)
        self.effect(code, inputs, options, **fields).outputs.append(result.index)
        return result

    def effect(self, code, inputs, options=None, **fields):
        """An operator without outputs."""
        operator = _table("Operator", inputs=[-1 if x is None else x.index for x in inputs], outputs=[])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = _table(options, **fields)
        self._operators.append((code, operator))
        return operator

    def add(self, a, b, quantization=None):
        return self.op("ADD", [a, b], quantization=quantization, options="AddOptions")

    def mul(self, a, b, quantization=None):
        return self.op("MUL", [a, b], quantization=quantization, options="MulOptions")

    def softmax(self, x):
        return self.op("SOFTMAX", [x], options="SoftmaxOptions", beta=1.0)

    def reshape(self, x, shape):
        target = self.constant(np.int32([-1 if size is None else size for size in shape]))
        return self.op("RESHAPE", [x, target], shape)

    def transpose(self, x, order):
        return self.op("TRANSPOSE", [x, self.constant(np.int32(order))], [x.shape[axis] for axis in order])

    def gather(self, table, indices, axis=0):
        shape = table.shape[:axis] + indices.shape + table.shape[axis + 1 :]
        return self.op("GATHER", [table, indices], shape, options="GatherOptions", axis=axis)

    def quantize(self, x, quantization, dtype=np.int8):
        return self.op("QUANTIZE", [x], dtype=dtype, quantization=quantization)

    def dequantize(self, x):
        return self.op("DEQUANTIZE", [x], dtype=np.float32)

    def dense(self, x, weights, bias=None, quantization=None):
        """`weights` is [outputs, inputs], in floats; they are quantised if `x` is."""
        inputs = [x, *self._parameters(x, weights, bias)]
        shape = [x.shape[0], len(weights)]
        return self.op("FULLY_CONNECTED", inputs, shape, None, quantization, "FullyConnectedOptions")

    def conv(self, x, weights, bias=None, quantization=None):
        """NHWC with SAME padding. `weights` is [outputs, height, width, inputs], as for dense()."""
        inputs = [x, *self._parameters(x, weights, bias)]
        shape = [*x.shape[:3], len(weights)]
        return self.op("CONV_2D", inputs, shape, None, quantization, "Conv2DOptions", strideW=1, strideH=1)

    def _parameters(self, x, weights, bias):
        weights = np.float32(weights)
        bias = np.zeros(len(weights), np.float32) if bias is None else np.float32(bias)
        if not x.quantization:
            return self.constant(weights), self.constant(bias)
        scale = float(np.abs(weights).max()) / 127
        bias_scale = scale * x.quantization[0]
        return (
            self.constant(np.round(weights / scale).astype(np.int8), (scale, 0)),
            self.constant(np.round(bias / bias_scale).astype(np.int32), (bias_scale, 0)),
        )

    def save(self, path):
        return save(path, self)


def _operator_code(code):
    number = getattr(schema.BuiltinOperator, code, schema.BuiltinOperator.CUSTOM)
    return _table(
        "OperatorCode",
        builtinCode=number,
        deprecatedBuiltinCode=min(number, 127),
        customCode=code if number == schema.BuiltinOperator.CUSTOM else None,
    )


def _tensor_maps(ports):
    return [_table("TensorMap", name=name, tensorIndex=tensor.index) for name, tensor in ports.items()]


def save(path, *graphs):
    """Writes a model with one signature for each graph, and returns its path."""
    codes = sorted({code for graph in graphs for code, _ in graph._operators})
    model = _table(
        "Model",
        version=3,
        operatorCodes=[_operator_code(code) for code in codes],
        buffers=[_table("Buffer")],
        subgraphs=[],
        signatureDefs=[],
    )
    for position, graph in enumerate(graphs):
        for index, data in graph._constants.items():
            graph._tensors[index].buffer = len(model.buffers)
            model.buffers.append(_table("Buffer", data=np.frombuffer(data, np.uint8)))
        for code, operator in graph._operators:
            operator.opcodeIndex = codes.index(code)
        model.subgraphs.append(
            _table(
                "SubGraph",
                name=graph.signature or "main",
                tensors=graph._tensors,
                inputs=[tensor.index for tensor in graph.inputs.values()],
                outputs=[graph.outputs[name].index for name in graph.stored_order or graph.outputs],
                operators=[operator for _, operator in graph._operators],
            )
        )
        if graph.signature:
            model.signatureDefs.append(
                _table(
                    "SignatureDef",
                    signatureKey=graph.signature,
                    subgraphIndex=position,
                    inputs=_tensor_maps(graph.inputs),
                    outputs=_tensor_maps(graph.outputs),
                )
            )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


def dense(path, weights, bias=None, batch=None, input_quantization=None, output_quantization=None):
    """y = x @ weights.T + bias, in int8 if the quantisations are given."""
    g = Graph()
    dtype = np.int8 if input_quantization else np.float32
    x = g.input("x", [batch, np.shape(weights)[1]], dtype, input_quantization)
    g.output("y", g.dense(x, weights, bias, output_quantization))
    return g.save(path)


def conv(path, weights, shape, bias=None):
    """An NHWC convolution. ONNX's weights become these by transpose(0, 2, 3, 1)."""
    g = Graph()
    g.output("y", g.conv(g.input("x", shape), weights, bias))
    return g.save(path)


def embedding(path, table, shape=(None, None), dtype=np.int32):
    """vectors = table[ids]"""
    g = Graph()
    g.output("vectors", g.gather(g.constant(table), g.input("ids", shape, dtype)))
    return g.save(path)


def quantized_identity(path, shape=(1, 4), quantization=(1 / 256, -128), dtype=np.int8):
    g = Graph()
    g.output("y", g.reshape(g.input("x", shape, dtype, quantization), shape))
    return g.save(path)


def permuted_outputs(path, shape=(1, 4), signature="serving_default"):
    """plus1, plus2 and plus3, which are x + 1, x + 2 and x + 3, stored in the order 3, 1, 2."""
    g = Graph(signature)
    x = g.input("x", shape)
    for step in (1, 2, 3):
        g.output(f"plus{step}", g.add(x, g.constant(np.float32([step]))))
    g.stored_order = ["plus3", "plus1", "plus2"]
    return g.save(path)

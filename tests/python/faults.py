"""Plants one seeded fault in a model."""

import copy

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OTHER_OPERATORS = {
    "Add": ["Sub", "Mul"],
    "Sub": ["Add"],
    "Mul": ["Add"],
    "Div": ["Mul"],
    "Pow": ["Mul"],
    "Sqrt": ["Abs"],
    "Erf": ["Tanh"],
    "Gelu": ["Relu", "Softplus"],
    "Relu": ["LeakyRelu", "Sigmoid", "Identity"],
    "Softmax": ["LogSoftmax"],
    "ReduceMean": ["ReduceMax"],
    "MaxPool": ["AveragePool"],
    "GlobalAveragePool": ["GlobalMaxPool"],
}

OTHER_ATTRIBUTES = {
    "Softmax": {"axis": 2},
    "Gelu": {"approximate": "tanh"},
    "LayerNormalization": {"epsilon": 0.01},
    "BatchNormalization": {"epsilon": 0.1},
    "ReduceMean": {"axes": [1]},
    "Gemm": {"alpha": 0.9, "beta": 0.5},
    "MaxPool": {"pads": [0, 0, 2, 2]},
    "Conv": {"pads": [0, 0, 2, 2], "strides": [1, 1]},
    "Transpose": {"perm": [0, 1, 2, 3]},
}


def weights_of(model, node):
    floats = {
        tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == TensorProto.FLOAT
    }
    return [floats[name] for name in node.input if name in floats]


def change_weight(model, node, rng):
    weights = weights_of(model, node)
    tensor = weights[rng.integers(len(weights))]
    values = numpy_helper.to_array(tensor).copy()
    if rng.random() < 0.5:
        values.flat[rng.integers(values.size)] += rng.choice([0.02, 1.0])
    else:
        values *= np.float32(1.01)
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def change_attribute(_model, node, rng):
    choices = OTHER_ATTRIBUTES[node.op_type]
    name = str(rng.choice(list(choices)))
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, choices[name])])


def change_operator(_model, node, rng):
    node.op_type = rng.choice(OTHER_OPERATORS[node.op_type])


FAULTS = {
    "weight": (weights_of, change_weight),
    "attribute": (lambda _model, node: node.op_type in OTHER_ATTRIBUTES, change_attribute),
    "operator": (lambda _model, node: node.op_type in OTHER_OPERATORS, change_operator),
}


def with_fault(model, kind, rng):
    """A copy with a fault of that kind at a random node, and that node."""
    model = copy.deepcopy(model)
    suits, change = FAULTS[kind]
    nodes = [node for node in model.graph.node if suits(model, node)]
    node = nodes[rng.integers(len(nodes))]
    change(model, node, rng)
    return model, node


def scramble(model, rng):
    """Deals the names of inner tensors, weights and nodes out anew, so that equal names mislead."""
    graph = model.graph
    kept = {port.name for port in [*graph.input, *graph.output]}
    names = [name for node in graph.node for name in node.output if name not in kept]
    names += [tensor.name for tensor in graph.initializer]
    renamed = dict(zip(names, map(str, rng.permutation(names)), strict=True))
    for tensor in graph.initializer:
        tensor.name = renamed[tensor.name]
    for node, number in zip(graph.node, rng.permutation(len(graph.node)), strict=True):
        node.name = f"n{number}"
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]

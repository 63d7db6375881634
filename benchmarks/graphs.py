"""How the time to load a graph grows with its size."""

from __future__ import annotations

import time

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import kilter


def chain(length: int) -> bytes:
    """Each node reads the one before. Every fourth is a view, and every other has a constant."""
    nodes, weights = [], []
    for at in range(length):
        operator = ("Add", "Tanh", "Mul", "Flatten")[at % 4]
        constant = [f"w{at}"] if operator in ("Add", "Mul") else []
        weights += [
            numpy_helper.from_array(np.full(8, 1 + at / length, np.float32), name) for name in constant
        ]
        nodes.append(helper.make_node(operator, [f"v{at}", *constant], [f"v{at + 1}"]))
    first, last = (helper.make_tensor_value_info(f"v{at}", TensorProto.FLOAT, ["N", 8]) for at in (0, length))
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString())


def seconds_to_first_answer(length: int) -> float:
    """To compile, plan and run once; the least of five."""
    model, times = chain(length), []
    for _ in range(5):
        start = time.perf_counter()
        session = kilter.InferenceSession(model, fallback=False)
        session.run(None, {"v0": np.ones((1, 8), np.float32)})
        times.append(time.perf_counter() - start)
        del session
    return min(times)

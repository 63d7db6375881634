"""A piece of an ONNX graph, as steps that src/convert/sketch.cc writes out. It needs no ONNX package."""

from __future__ import annotations

from typing import Any

import numpy as np

from .model import Export

FLOAT64, INT64 = 11, 7  # ONNX's numbers


class Value:
    """The result of one step. Arithmetic on it adds steps, and anything but a Value is a constant."""

    __array_ufunc__ = None  # so that NumPy leaves `array - value` to this class

    def __init__(self, sketch: Sketch, step: int) -> None:
        self.sketch = sketch
        self.step = step

    def then(self, op: str, *others: Any, **attributes: Any) -> Value:
        return self.sketch.node(op, self, *others, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.then("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.then("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.then("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.then("MatMul", other)

    def __rsub__(self, other: Any) -> Value:
        return self.sketch.node("Sub", other, self)

    def summed(self, keep_axis: bool = False) -> Value:
        """Along axis 1, as are the others that take no axis."""
        return self.then("ReduceSum", axes=[1], keepdims=int(keep_axis))

    def best(self) -> Value:
        return self.then("ArgMax", axis=1, keepdims=0)

    def columns(self, indices: Any) -> Value:
        return self.then("Gather", Indices(indices), axis=1)

    def reshaped(self, *row_shape: int) -> Value:
        return self.then("Reshape", Indices([0, *row_shape]))

    def looked_up_in(self, table: Any) -> Value:
        return self.sketch.node("Gather", table, self)

    def is_above(self, other: Any) -> Value:
        """1 or 0."""
        return self.then("Greater", other).then("Cast", to=FLOAT64)

    def smallest(self, count: int) -> tuple[Value, Value]:
        """The values, in rising order, and their positions."""
        values = self.then("TopK", Indices([count]), axis=1, largest=0)
        return values, self.sketch.add({"second_output": True})


class Indices:
    """Marks a constant as int64. Any other is float64."""

    def __init__(self, values: Any) -> None:
        self.array = np.asarray(values, np.int64)


class Sketch:
    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []
        self.files: list[bytes] = []
        self.input = Value(self, 0)  # the steps follow it, from 1

    def add(self, step: dict[str, Any]) -> Value:
        self.steps.append(step)
        return Value(self, len(self.steps))

    def tensor(self, array: Any) -> dict[str, Any]:
        self.files.append(array.tobytes())
        return {"dtype": array.dtype.name, "shape": array.shape, "file": len(self.files) - 1}

    def value_of(self, given: Any) -> Value:
        if isinstance(given, Value):
            return given
        array = given.array if isinstance(given, Indices) else np.asarray(given, np.float64)
        return self.add({"constant": self.tensor(array)})

    def node(self, op: str, *inputs: Any, **attributes: Any) -> Value:
        """An attribute is an integer, a list of them, or an array."""
        return self.add(
            {
                "op": op,
                "inputs": [self.value_of(given).step for given in inputs],
                "attributes": {
                    name: self.tensor(value) if isinstance(value, np.ndarray) else value
                    for name, value in attributes.items()
                },
            }
        )

    def exported(self, results: list[Value], **details: Any) -> Export:
        return Export({"steps": self.steps, "results": [one.step for one in results], **details}, self.files)

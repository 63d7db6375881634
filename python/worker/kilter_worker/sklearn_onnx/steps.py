"""Converters in place of skl2onnx's, which narrow imputed values to float32, and cast NaN to a category."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import guess_numpy_type, guess_proto_type
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from .. import Refusal
from ..model import Array


class Nodes:
    """Adds the nodes of one step."""

    def __init__(self, scope: Any, operator: Any, container: Any) -> None:
        self.scope, self.operator, self.container = scope, operator, container
        self.step = operator.raw_operator
        self.type = operator.inputs[0].type
        names = [variable.full_name for variable in operator.inputs]
        self.input = names[0] if len(names) == 1 else self.add("Concat", *names, axis=1)

    def constant(self, values: Array, proto_type: int) -> str:
        name: str = self.scope.get_unique_variable_name("constant")
        self.container.add_initializer(name, proto_type, list(values.shape), values.ravel())
        return name

    def numbers(self, values: Any) -> str:
        return self.constant(
            np.array(values, guess_numpy_type(self.type), ndmin=1), guess_proto_type(self.type)
        )

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output: str = self.scope.get_unique_variable_name(op.lower())
        name = self.scope.get_unique_operator_name(op)
        self.container.add_node(op, list(inputs), [output], name=name, **attributes)
        return output

    def columns(self, table: str, positions: Any) -> str:
        return self.add(
            "Gather", table, self.constant(np.array(positions, np.int64), TensorProto.INT64), axis=1
        )

    def equal(self, table: str, values: Array) -> str:
        """Column by column. NaN equals NaN."""
        if np.isnan(values).all():
            return self.add("IsNaN", table)
        same = self.add("Equal", table, self.numbers(values))
        if not np.isnan(values).any():
            return same
        wanted = self.add("IsNaN", self.numbers(values))
        return self.add("Or", same, self.add("And", self.add("IsNaN", table), wanted))

    def ones(self, flags: str) -> str:
        return self.add("Cast", flags, to=guess_proto_type(self.type))

    def finish(self, value: str) -> None:
        name = self.scope.get_unique_operator_name("Identity")
        self.container.add_node("Identity", [value], [self.operator.outputs[0].full_name], name=name)


def filled_columns(imputer: Any) -> Array:
    """A column that was empty in training is dropped."""
    return np.flatnonzero(~np.isnan(imputer.statistics_.astype(float)))


def flagged_columns(imputer: Any) -> Any:
    return imputer.indicator_.features_ if getattr(imputer, "add_indicator", False) else []


def impute(nodes: Nodes) -> str:
    imputer = nodes.step
    mark = imputer.missing_values
    missing = nodes.equal(nodes.input, np.array([mark if isinstance(mark, (int, float)) else np.nan], float))
    filled = nodes.add("Where", missing, nodes.numbers(imputer.statistics_), nodes.input)
    if len(filled_columns(imputer)) < len(imputer.statistics_):
        filled = nodes.columns(filled, filled_columns(imputer))
    if len(flagged_columns(imputer)) == 0:
        return filled
    return nodes.add("Concat", filled, nodes.columns(nodes.ones(missing), flagged_columns(imputer)), axis=1)


def categories_of(encoder: Any) -> list[tuple[int, int, float]]:
    """The column, position and value of each that has an output."""
    if any(rare is not None for rare in getattr(encoder, "infrequent_categories_", [])):
        raise Refusal(f"its {type(encoder).__name__} groups infrequent categories, which cannot be converted")
    dropped = getattr(encoder, "drop_idx_", None)
    return [
        (column, position, float(value))
        for column, values in enumerate(encoder.categories_)
        for position, value in enumerate(values)
        if dropped is None or dropped[column] != position
    ]


def one_hot(nodes: Nodes) -> str:
    columns, _, values = zip(*categories_of(nodes.step))
    return nodes.ones(nodes.equal(nodes.columns(nodes.input, columns), np.array(values)))


def ordinal(nodes: Nodes) -> str:
    encoder = nodes.step
    categories = categories_of(encoder)
    # Positions from 1, so that 0 is left for a value that is none of them.
    weights = np.zeros((len(categories), len(encoder.categories_)))
    for row, (column, position, value) in enumerate(categories):
        weights[row, column] = -1 if np.isnan(value) else position + 1
    found = nodes.add("MatMul", one_hot(nodes), nodes.numbers(weights))
    codes = nodes.add("Sub", found, nodes.numbers(1))
    for mark, attribute in ((0, "unknown_value"), (-1, "encoded_missing_value")):
        given = getattr(encoder, attribute, None)
        stand_in = nodes.numbers(np.nan if given is None else given)
        codes = nodes.add("Where", nodes.equal(found, np.array([mark], float)), stand_in, codes)
    return codes


def register(kind: type, convert: Any, width: Any) -> None:
    def set_shape(operator: Any) -> None:
        operator.outputs[0].type = type(operator.inputs[0].type)([None, width(operator.raw_operator)])

    def write(scope: Any, operator: Any, container: Any) -> None:
        nodes = Nodes(scope, operator, container)
        nodes.finish(convert(nodes))

    update_registered_converter(kind, f"Kilter{kind.__name__}", set_shape, write)


def register_steps() -> None:
    register(SimpleImputer, impute, lambda step: len(filled_columns(step)) + len(flagged_columns(step)))
    register(OneHotEncoder, one_hot, lambda step: len(categories_of(step)))
    register(OrdinalEncoder, ordinal, lambda step: len(step.categories_))

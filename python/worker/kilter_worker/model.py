"""What every kind of pickled object offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from . import Refusal

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]
else:
    Array = np.ndarray


@dataclass
class Output:
    name: str
    dtype: str = "float64"  # or float32, int64, string
    row_shape: list[int | None] = field(default_factory=list)  # None for a size that is not known


@dataclass
class Description:
    title: str  # "scikit-learn Pipeline"
    features: list[str]
    outputs: list[Output]
    input_type: str = "float64"  # what the model computes in
    categories: dict[str, list[Any]] = field(default_factory=dict)  # by feature; the input holds positions
    classes: list[Any] = field(default_factory=list)  # as `class_labels` gives them
    format: str = ""  # of what `export` gives: lightgbm, xgboost, sklearn, skll; empty if it gives nothing
    metadata: dict[str, str] = field(default_factory=dict)  # further entries, as a converted model has them
    notes: list[str] = field(default_factory=list)  # whole sentences, for the user


@dataclass
class Export:
    details: dict[str, Any] = field(default_factory=dict)  # travels as JSON
    files: list[bytes] = field(default_factory=list)


@dataclass
class Sample:
    rows: Array  # float64, like those that it was fitted on
    takes_nan: bool = True
    takes_infinity: bool = True


class Model(ABC):
    description: Description

    def prepare(self, rows: Array) -> Any:
        """Rows [N, features] in the form that the model takes. This is not timed."""
        return rows

    @abstractmethod
    def predict(self, prepared: Any) -> list[Array]:
        """One array for each of the description's outputs."""

    @abstractmethod
    def timed_call(self) -> tuple[str, Callable[[Any], object]]:
        """The name of the call that a user would make, and that call, which takes prepared rows."""

    def sample(self, count: int, seed: int) -> Sample | None:
        """Rows to check and time it on, if it knows better ones than Kilter would make."""
        return None

    def export(self, options: dict[str, Any], files: list[bytes]) -> Export:
        """What Kilter's converter for the description's format needs."""
        raise Refusal(f"a {self.description.title} can be run, but not converted")


def is_a(thing: object, package: str, name: str) -> bool:
    """Like isinstance, but it imports nothing."""
    return any(
        kind.__name__ == name and kind.__module__.split(".")[0] == package for kind in type(thing).__mro__
    )


def package_of(thing: object) -> str:
    return type(thing).__module__.split(".")[0]


def placeholders(count: int) -> list[str]:
    return [f"Column_{index}" for index in range(count)]


def class_labels(classes: Any) -> list[Any]:
    """Whole numbers if all are, and otherwise text: ONNX has labels of no other type."""
    values = np.asarray(classes).tolist()
    if all(isinstance(value, (int, float)) and float(value).is_integer() for value in values):
        return [int(value) for value in values]
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]


def labels_of(predicted: Any, classes: Any) -> Array:
    """A classifier's predictions, spelt as `class_labels` spells its classes."""
    names = dict(zip(np.asarray(classes).tolist(), class_labels(classes)))
    return np.array([names[value] for value in np.asarray(predicted).ravel().tolist()])


def classifier_outputs(classes: list[Any], dtype: str = "float64") -> list[Output]:
    label = Output("label", "string" if isinstance(classes[0], str) else "int64")
    return [label, Output("probabilities", dtype, [len(classes)])]


def as_table(scores: Any) -> Array:
    array = np.asarray(scores)
    return array.reshape(len(array), -1)


def label_and_probabilities(scores: Any) -> list[Array]:
    """From a booster's scores, where a single column is the probability of the second class."""
    table = as_table(scores)
    if table.shape[1] == 1:
        table = np.hstack([1 - table, table])
    return [table.argmax(axis=1), table]

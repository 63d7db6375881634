"""scikit-learn's estimators and pipelines, and whatever else has their interface."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from .. import Refusal
from ..estimators import computes_in_float32, encoded_columns, estimators_in, steps_of
from ..model import (
    Array,
    Description,
    Model,
    Output,
    as_table,
    class_labels,
    classifier_outputs,
    is_a,
    labels_of,
    placeholders,
)


def column_names(estimator: Any) -> list[str] | None:
    """Those of the DataFrame that it was fitted on."""
    for step in [estimator, *steps_of(estimator)[:1]]:
        for attribute in ("feature_names_in_", "_feature_names_in", "_df_columns"):
            names = getattr(step, attribute, None)
            if names is not None and list(names) != placeholders(len(names)):
                return [str(name) for name in names]
    return None


def column_count(estimator: Any) -> int:
    for step in [estimator, *steps_of(estimator)[:1]]:
        count = getattr(step, "n_features_in_", None) or getattr(step, "n_features_", None)
        if count:
            return int(count)
    raise Refusal(
        f"its {type(estimator).__name__} has no n_features_in_: it has not been fitted, "
        "or it takes something other than a table"
    )


class Estimator(Model):
    def __init__(self, estimator: Any, threads: int) -> None:
        self.estimator = estimator
        for part in estimators_in(estimator):
            if "n_jobs" in getattr(part, "__dict__", {}):
                part.n_jobs = threads
        names = column_names(estimator)
        self.takes_frame = names is not None
        names = names or placeholders(column_count(estimator))
        self.encoded = encoded_columns(estimator, names)
        self.method = "predict" if hasattr(estimator, "predict") else "transform"
        classes = getattr(estimator, "classes_", None) if self.method == "predict" else None
        labels = class_labels(classes) if classes is not None and np.ndim(classes[0]) == 0 else []
        outputs = [Output("variable", "float64", [None])]
        if labels and hasattr(estimator, "predict_proba"):
            self.method = "predict_proba"
            outputs = classifier_outputs(labels)
        elif labels:
            outputs = classifier_outputs(labels)[:1]
        steps = steps_of(estimator)
        is_sklearn = is_a(estimator, "sklearn", "BaseEstimator")
        self.description = Description(
            f"{'scikit-learn ' if is_sklearn else ''}{type(estimator).__name__}",
            names,
            outputs,
            "float32" if steps and computes_in_float32(steps[0]) else "float64",
            {
                name: [value for value in values if isinstance(value, str)]
                for name, values in self.encoded.items()
                if any(isinstance(value, str) for value in values)
            },
            labels,
        )

    def prepare(self, rows: Array) -> Any:
        names, categories = self.description.features, self.description.categories
        if not categories and not self.takes_frame:
            return rows
        columns = {name: rows[:, index] for index, name in enumerate(names)}
        for name, values in categories.items():
            codes = columns[name]
            positions = np.where((codes > -1) & (codes < len(values)), codes, len(values)).astype(int)
            columns[name] = np.array([*values, np.nan], dtype=object)[positions]
        if not self.takes_frame:
            return np.column_stack([column.astype(object) for column in columns.values()])
        import pandas

        return pandas.DataFrame(
            {name: pandas.Series(column, dtype=column.dtype) for name, column in columns.items()}
            if categories
            else rows,
            columns=names,
        )

    def timed_call(self) -> tuple[str, Callable[[Any], Any]]:
        return f"{type(self.estimator).__name__}.{self.method}", getattr(self.estimator, self.method)

    def predict(self, prepared: Any) -> list[Array]:
        result = getattr(self.estimator, self.method)(prepared)
        if not self.description.classes:
            return [as_table(result.toarray() if hasattr(result, "toarray") else result)]
        if self.method == "predict":
            return [labels_of(result, self.estimator.classes_)]
        return [labels_of(self.estimator.predict(prepared), self.estimator.classes_), result]


def recognise(thing: Any, threads: int) -> Model | None:
    return Estimator(thing, threads) if hasattr(thing, "predict") or hasattr(thing, "transform") else None

"""scikit-learn's estimators and pipelines, and whatever else has their interface."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import Any, Callable

import numpy as np

from .. import Refusal
from ..estimators import computes_in_float32, encoded_columns, estimators_in, steps_of, used_columns
from ..model import (
    Array,
    Description,
    Export,
    Model,
    Output,
    Sample,
    as_table,
    class_labels,
    classifier_outputs,
    is_a,
    labels_of,
    placeholders,
)
from ..samples import likely_rows
from . import lightgbm_models, xgboost_models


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
        self.columns = names or placeholders(column_count(estimator))
        self.encoded = encoded_columns(estimator, self.columns)
        texts = {
            name: [one for one in values if isinstance(one, str)] for name, values in self.encoded.items()
        }
        self.method = "predict" if hasattr(estimator, "predict") else "transform"
        classes = getattr(estimator, "classes_", None) if self.method == "predict" else None
        labels = class_labels(classes) if classes is not None and np.ndim(classes[0]) == 0 else []
        outputs = [Output("variable", "float64", [None])]
        if labels and hasattr(estimator, "predict_proba"):
            self.method = "predict_proba"
            outputs = classifier_outputs(labels)
        elif labels:
            outputs = classifier_outputs(labels)[:1]
        is_sklearn = is_a(estimator, "sklearn", "BaseEstimator")
        self.description = Description(
            f"{'scikit-learn ' if is_sklearn else ''}{type(estimator).__name__}",
            used_columns(estimator, self.columns) if self.takes_frame else self.columns,
            outputs,
            "float32" if computes_in_float32(steps_of(estimator)[0]) else "float64",
            {name: values for name, values in texts.items() if values},
            labels,
            "sklearn" if is_sklearn else "",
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

        if not categories and names == self.columns:
            return pandas.DataFrame(rows, columns=names)
        unused = np.zeros(len(rows))
        whole = {name: columns.get(name, unused) for name in self.columns}
        return pandas.DataFrame(
            {name: pandas.Series(column, dtype=column.dtype) for name, column in whole.items()}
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

    def takes(self, rows: Array) -> bool:
        try:
            self.predict(self.prepare(rows.astype(self.description.input_type)))
        except Exception:
            return False
        return True

    def sample(self, count: int, seed: int) -> Sample:
        names, texts = self.description.features, self.description.categories
        choices: dict[str, list[float]] = {
            name: list(range(len(texts[name])))
            if name in texts
            else [one for one in values if one is not None]
            for name, values in self.encoded.items()
        }
        columns = likely_rows(self.estimator, self.columns, choices, count, seed)
        rows = np.column_stack([columns[name] for name in names]).astype(float)
        if not self.takes(rows):  # it may be for counts, or take a logarithm
            rows = abs(rows)

        def with_value(value: float, places: Any) -> Array:
            changed = rows[:1].copy()
            changed[0, places] = value
            return changed

        takes_nan = self.takes(with_value(np.nan, slice(None)))
        # An imputer may have only some of the columns.
        few = range(len(names) if any(map(is_imputer, estimators_in(self.estimator))) else 0)
        optional = (
            range(len(names)) if takes_nan else [at for at in few if self.takes(with_value(np.nan, at))]
        )
        sample = Sample(rows, takes_nan, self.takes(with_value(np.inf, slice(None))))
        gaps = np.random.RandomState(seed).rand(count // 4, len(optional)) < 0.25
        tail = rows[count - count // 4 :]
        tail[:, optional] = np.where(gaps, np.nan, tail[:, optional])
        return sample

    def export(self, options: dict[str, Any], files: list[bytes]) -> Export:
        """Gives the files of the LightGBM and XGBoost steps; or, given their ONNX, the whole graph."""
        try:
            from ..sklearn_onnx import forests, graph, one_input
        except ImportError as error:
            raise Refusal(
                f"converting it needs skl2onnx, which {sys.executable} cannot import ({error}); "
                "`pip install skl2onnx`, or name another Python with --python"
            ) from error
        estimator = one_input.taking_codes(self.estimator, self.columns, self.description)
        parts = [
            model
            for part in estimators_in(estimator)
            if is_a(part, "sklearn", "BaseEstimator") and getattr(part, "_Booster", None) is not None
            if (model := lightgbm_models.recognise(part, 1) or xgboost_models.recognise(part, 1))
        ]
        if options["stage"] == "forests":
            exports = [part.export({}, []) for part in parts]
            details = [{**asdict(part.description), **one.details} for part, one in zip(parts, exports)]
            return Export({"forests": details}, [one.files[0] for one in exports])
        # Only a prediction tells how many values a regressor or a transformer gives.
        if not self.description.classes:
            row = self.sample(1, 0).rows
            self.description.outputs[0].row_shape = [self.predict(self.prepare(row))[0].shape[1]]
        steps = [part.thing for part in parts]
        return graph.convert(estimator, self.description, forests.Forests(steps, files), options)


def is_imputer(step: Any) -> bool:
    return type(step).__name__.endswith("Imputer")


def recognise(thing: Any, threads: int) -> Model | None:
    return Estimator(thing, threads) if hasattr(thing, "predict") or hasattr(thing, "transform") else None

"""SKLL's learners by themselves. rsmtool_models.py puts RSMTool's steps around one."""

from __future__ import annotations

import logging
from typing import Any, Callable

from .. import Refusal
from .. import sketch_learners as learners
from ..estimators import estimators_in
from ..model import (
    Array,
    Description,
    Export,
    Model,
    Output,
    as_table,
    class_labels,
    classifier_outputs,
    is_a,
    labels_of,
)
from ..sketch import Indices, Sketch, Value

# Both libraries warn at every call of what Kilter's own rows are built to do.
SILENT = logging.Logger("silent", logging.CRITICAL)


class Learner(Model):
    def __init__(self, learner: Any, threads: int) -> None:
        self.learner = learner
        if not is_a(learner, "skll", "Learner"):
            raise Refusal(f"it holds a {type(learner).__name__}, where a SKLL Learner was expected")
        if getattr(learner, "model", None) is None:
            raise Refusal("its SKLL Learner has not been trained")
        if not hasattr(learner.feat_vectorizer, "feature_names_"):
            raise Refusal("its SKLL Learner hashes its features, so their names are not known")
        # As SKLL's own loader does.
        learner.logger = SILENT
        learner.sampler = getattr(learner, "sampler", None)
        for part in estimators_in(learner.model):
            if "n_jobs" in getattr(part, "__dict__", {}):
                part.n_jobs = threads
        self.names = [str(name) for name in learner.feat_vectorizer.feature_names_]
        self.labels = list(learner.label_list) if hasattr(learner.model, "classes_") else []
        classes = class_labels(self.labels)
        outputs = [Output("variable", "float64", [1])]
        if classes:
            outputs = classifier_outputs(classes)[: 2 if learner.probability else 1]
        title = f"SKLL {type(learner.model).__name__}"
        self.description = Description(title, self.names, outputs, classes=classes, format="skll")

    def feature_set(self, rows: Array, names: list[str]) -> Any:
        from skll.data import FeatureSet

        return FeatureSet(
            "rows", list(range(len(rows))), features=[dict(zip(names, row)) for row in rows.tolist()]
        )

    def prepare(self, rows: Array) -> Any:
        return self.feature_set(rows, self.names)

    def timed_call(self) -> tuple[str, Callable[[Any], Any]]:
        return "Learner.predict", self.learner.predict

    def predict(self, prepared: Any) -> list[Array]:
        predicted = self.learner.predict(prepared, class_labels=True)
        if not self.labels:
            return [as_table(predicted)]
        shares = [self.learner.predict(prepared, class_labels=False)] if self.learner.probability else []
        return [labels_of(predicted, self.labels), *shares]

    def estimator_input(self, rows: Value, names: list[str]) -> Value:
        """From columns in the order of `names`, through SKLL's own order, its selector and its scaler."""
        learner, scaler = self.learner, self.learner.scaler
        if learner.sampler is not None:
            raise Refusal(
                f"a SKLL Learner with the sampler {type(learner.sampler).__name__} cannot be converted"
            )
        columns = [names.index(self.names[kept]) for kept in learner.feat_selector.get_support(indices=True)]
        if columns != list(range(len(names))):
            rows = rows.columns(columns)
        if scaler is None or is_a(learner.model, "sklearn", "MultinomialNB"):
            return rows
        rows = rows - scaler.mean_ if scaler.with_mean else rows
        return rows / scaler.scale_ if scaler.with_std else rows

    def chosen_labels(self, labels: list[Any]) -> list[Any]:
        """The estimator's classes are positions in SKLL's list."""
        return [labels[int(position)] for position in self.learner.model.classes_]

    def export(self, options: dict[str, Any], files: list[bytes]) -> Export:
        sketch, estimator, classes = Sketch(), self.learner.model, self.description.classes
        rows = self.estimator_input(sketch.input, self.names)
        if classes and isinstance(classes[0], str):
            raise Refusal(
                "a SKLL classifier whose labels are not whole numbers can be run, but not converted"
            )
        if classes:
            values = [learners.choice(rows, estimator).looked_up_in(Indices(self.chosen_labels(classes)))]
            values += [learners.probabilities(rows, estimator)] if self.learner.probability else []
        else:
            values = [learners.regression(rows, estimator)]
        return sketch.exported(values, title=self.description.title)

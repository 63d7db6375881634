"""RSMTool's modelers, and SKLL learners that come with RSMTool's tables.

`settings` has the form that src/convert/rsmtool_json.cc gives it. What it lacks comes from the modeler.
"""

from __future__ import annotations

import importlib.util
import json
import logging
import math
import os
from typing import Any, Callable

import numpy as np

from .. import Refusal
from .. import sketch_learners as learners
from ..model import Array, Description, Export, Model, Output, Sample, is_a
from ..sketch import Sketch
from .skll_models import Learner

# Both libraries import wandb, and scoring has no business with its service.
os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")

SCORES = ["raw", "scale", "raw_trim", "raw_trim_round", "scale_trim", "scale_trim_round"]
STATISTICS = ["train_mean", "train_sd", "train_transformed_mean", "train_transformed_sd", "sign"]
CALIBRATION = ["train_predictions_mean", "train_predictions_sd", "h1_mean", "h1_sd"]
TRIM = ["trim_min", "trim_max", "trim_tolerance"]
USUAL = {
    "trim_tolerance": 0.4998,
    "truncate_outliers": True,
    "standardize_features": True,
    "predict_expected_scores": False,
}
FLAGS = {"features": "--features", "trim_min": "--trim-min", "trim_max": "--trim-max"}
TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "raw": np.positive,
    "org": np.positive,
    "sqrt": np.sqrt,
    "log": np.log,
    "inv": np.reciprocal,
    "addOneInv": lambda values: 1 / (values + 1),
    "addOneLn": lambda values: np.log(values + 1),
}


def own_settings(modeler: Any, names: list[str]) -> dict[str, Any]:
    found = {key: getattr(modeler, key, None) for key in CALIBRATION + TRIM}
    settings: dict[str, Any] = {key: float(value) for key, value in found.items() if value is not None}
    table = getattr(modeler, "feature_info", None)
    if table is not None:
        # The table also has the features that training left out.
        settings["features"] = [
            {"feature": name, "transform": row["transform"], **{key: float(row[key]) for key in STATISTICS}}
            for name, row in table.iterrows()
            if name in names
        ]
    return settings


def is_alike(one: Any, other: Any) -> bool:
    """Up to the digits that a spreadsheet drops."""
    if isinstance(one, list):
        by_name = [sorted(rows, key=lambda row: row["feature"]) for rows in (one, other)]
        return len(one) == len(other) and all(map(is_alike, *by_name))
    if isinstance(one, dict):
        return all(is_alike(value, other[key]) for key, value in one.items())
    return (
        math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9) if isinstance(one, float) else bool(one == other)
    )


class Scorer(Model):
    def __init__(self, learner: Learner, modeler: Any, given: dict[str, Any]) -> None:
        self.learner = learner
        own = own_settings(modeler, learner.names)
        self.settings = {**USUAL, **own, **given}
        absent = [key for key in ["features", *CALIBRATION, *TRIM] if key not in self.settings]
        if absent:
            flags = dict.fromkeys(FLAGS.get(key, "--calibration") for key in absent)
            raise Refusal(f"it does not hold all that RSMTool scores with; give {', '.join(flags)}")
        self.features = self.settings["features"]
        self.names = [feature["feature"] for feature in self.features]
        for name in learner.names:
            if name not in self.names:
                raise Refusal(f"its learner reads the feature '{name}', which the feature file lacks")
        if any(isinstance(label, str) for label in learner.labels):
            raise Refusal("its classifier's labels are text, so they are no scores")
        self.points = self.score_points() if self.settings["predict_expected_scores"] else []
        self.has_rsmtool = modeler is not None or importlib.util.find_spec("rsmtool") is not None
        if self.has_rsmtool:
            self.load_rsmtool(modeler)
        title = f"RSMTool {type(learner.learner.model).__name__}"
        self.description = Description(title, self.names, list(map(Output, SCORES)), format="skll")
        self.description.notes = self.notes(own)
        rules = [{**feature, "clipped": self.settings["truncate_outliers"]} for feature in self.features]
        self.description.metadata = {"rsmtool_features": json.dumps(rules)}

    def score_points(self) -> list[int]:
        low, high, tolerance = (self.settings[key] for key in TRIM)
        points = list(range(round(low - tolerance), round(high + tolerance) + 1))
        estimator = self.learner.learner.model
        if not hasattr(estimator, "predict_proba"):
            raise Refusal(f"expected scores need probabilities, which its {type(estimator).__name__} lacks")
        if len(points) != len(estimator.classes_):
            raise Refusal(
                f"expected scores need a class for each of the {len(points)} scores between the trim "
                f"bounds, but its classifier has {len(estimator.classes_)}"
            )
        self.learner.learner.probability = True
        return points

    def notes(self, own: dict[str, Any]) -> list[str]:
        notes = []
        changed = [key for key, value in own.items() if not is_alike(value, self.settings[key])]
        if changed:
            notes.append(f"Its own values for {', '.join(changed)} differ from those given, which are used.")
        if not self.has_rsmtool:
            notes.append(
                "This Python lacks RSMTool, so the steps around SKLL's learner are Kilter's, in NumPy."
            )
        elif self.settings["truncate_outliers"] and any(
            0 in (feature["train_mean"], feature["train_sd"]) for feature in self.features
        ):
            notes.append("RSMTool was made to use a train_mean or train_sd of 0, in place of the batch's.")
        if self.learner.labels and self.learner.learner.probability and not self.points:
            notes.append("Its raw score is the label; --expected-scores uses its probabilities.")
        return notes

    def load_rsmtool(self, modeler: Any) -> None:
        import pandas
        from rsmtool.modeler import Modeler
        from rsmtool.preprocessor import FeaturePreprocessor

        logging.disable(logging.WARNING)
        self.modeler = Modeler.load_from_learner(self.learner.learner) if modeler is None else modeler
        self.preprocessor = FeaturePreprocessor()
        self.table = pandas.DataFrame(self.features).set_index("feature")
        for column in ("train_mean", "train_sd"):
            self.table[column] = self.table[column].replace(0, 1e-300)

    def prepared_by_numpy(self, rows: Array) -> tuple[Array, Array]:
        """The learner's input, and which rows have one."""
        columns = []
        for values, feature in zip(rows.T, self.features):
            mean, sd, centre, spread, sign = (feature[key] for key in STATISTICS)
            column = (
                values.clip(mean - 4 * sd, mean + 4 * sd) if self.settings["truncate_outliers"] else values
            )
            column = TRANSFORMS[feature["transform"]](column)
            columns.append(
                ((column - centre) / spread if self.settings["standardize_features"] else column) * sign
            )
        prepared = np.column_stack(columns)
        return prepared, np.isfinite(prepared).all(axis=1) & np.isfinite(rows).all(axis=1)

    def scored_by_numpy(self, prepared: Array) -> Array:
        examples = self.learner.feature_set(prepared, self.names)
        raw = self.learner.learner.predict(examples, class_labels=not self.points)
        raw = raw @ self.points if self.points else raw
        mean, sd, human_mean, human_sd, low, high, tolerance = (
            self.settings[key] for key in CALIBRATION + TRIM
        )
        scores = [raw, (raw - mean) / sd * human_sd + human_mean]
        for score in scores[:2]:
            scores.append(np.clip(score, low - tolerance, high + tolerance))
            scores.append(np.rint(scores[-1]))
        return np.column_stack(scores)

    def scored_by_rsmtool(self, rows: Array) -> Any:
        """The steps of rsmpredict. The table that it gives has no row for an excluded response."""
        import pandas

        frame = pandas.DataFrame(rows, columns=self.names).assign(spkitemid=range(len(rows)))
        # Older versions lack the second switch.
        switches = {
            key: False for key in ("standardize_features", "truncate_outliers") if not self.settings[key]
        }
        prepared, _ = self.preprocessor.preprocess_new_data(frame, self.table, **switches)
        expected = (self.points[0], self.points[-1], True) if self.points else ()
        raw = self.modeler.predict(prepared, *expected)
        return self.preprocessor.process_predictions(raw, *(self.settings[key] for key in CALIBRATION + TRIM))

    def predict(self, prepared: Any) -> list[Array]:
        scores = np.full((len(prepared), len(SCORES)), np.nan)
        with np.errstate(all="ignore"):
            inputs, kept = self.prepared_by_numpy(prepared)
            # Neither library takes a batch in which no row is left.
            if kept.any() and self.has_rsmtool:
                table = self.scored_by_rsmtool(prepared)
                scores[table["spkitemid"].to_numpy(int)] = table[SCORES].to_numpy(float)
            elif kept.any():
                scores[kept] = self.scored_by_numpy(inputs[kept])
        return list(scores.T)

    def sample(self, count: int, seed: int) -> Sample:
        """Near the training means, as a row that is excluded takes no time."""
        means, sds = np.array([[feature["train_mean"], feature["train_sd"]] for feature in self.features]).T
        return Sample(means + sds * np.random.RandomState(seed).uniform(-1, 1, (count, len(means))))

    def timed_call(self) -> tuple[str, Callable[[Any], Any]]:
        return "rsmpredict's steps" if self.has_rsmtool else "NumPy and Learner.predict", self.predict

    def export(self, options: dict[str, Any], files: list[bytes]) -> Export:
        sketch, estimator = Sketch(), self.learner.learner.model
        rows = self.learner.estimator_input(sketch.input, self.names)
        if self.points:
            raw = learners.probabilities(rows, estimator) @ self.points
        elif self.learner.labels:
            raw = learners.choice(rows, estimator).looked_up_in(
                self.learner.chosen_labels(self.learner.labels)
            )
        else:
            raw = learners.regression(rows, estimator).reshaped()
        return sketch.exported([raw], title=self.description.title, settings=self.settings)


def recognise(thing: Any, threads: int, settings: dict[str, Any]) -> Model | None:
    if is_a(thing, "rsmtool", "Modeler"):
        return Scorer(Learner(thing.learner, threads), thing, settings)
    # SKLL saves its version with the learner.
    saved = thing[1] if isinstance(thing, tuple) and len(thing) == 2 else thing
    if is_a(saved, "skll", "Learner") or is_a(saved, "skll", "VotingLearner"):
        learner = Learner(saved, threads)
        return Scorer(learner, None, settings) if settings else learner
    if settings:
        raise Refusal(
            f"RSMTool's tables go with a SKLL or RSMTool model, but it holds a {type(thing).__name__}"
        )
    return None

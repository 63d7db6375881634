"""Trains experiments with RSMTool itself, and saves what it predicts for seeded rows.

Runs in the environment of environment.yml: python train.py FOLDER
"""

import json
import logging
import os
import sys
import warnings
from pathlib import Path
from unittest import mock

os.environ["WANDB_MODE"] = "disabled"
os.environ["WANDB_ERROR_REPORTING"] = "false"

import numpy as np
import pandas as pd
import rsmtool
from rsmtool.modeler import Modeler
from rsmtool.reporter import Reporter
from skll.data import FeatureSet
from skll.learner import Learner

# Neither in sorted order, nor in that of their numbers.
FEATURES = {
    "F2": ("raw", 1),
    "F10": ("sqrt", -1),
    "F1": ("log", 1),
    "b": ("inv", -1),
    "Z": ("addOneInv", 1),
    "a": ("addOneLn", 1),
}
FEW_TREES = {"skll_fixed_parameters": {"n_estimators": 20}}
EXPECTED = {"predict_expected_scores": True}
EXPERIMENTS = {
    "linear": {"model": "LinearRegression"},
    "unclipped": {"model": "NNLR", "standardize_features": False, "truncate_outliers": False},
    "svr": {"model": "SVR"},
    "forest": {"model": "RescaledRandomForestRegressor", **FEW_TREES},
    "classifier": {"model": "RandomForestClassifier", **FEW_TREES},
    "logistic": {"model": "LogisticRegression", **EXPECTED},
    "svc": {"model": "SVC", **EXPECTED},
}


def responses(count, seed, spread):
    random = np.random.default_rng(seed)
    ability = random.normal(size=count)
    rows = pd.DataFrame({"spkitemid": [f"{number:05}" for number in range(count)]})
    for name in FEATURES:
        rows[name] = 3 + 0.5 * ability + spread * random.normal(size=count)
    rows["sc1"] = np.clip(np.rint(2.5 + ability), 1, 4)
    return rows


def new_responses():
    """A thousand, of which many lie past a clipping bound, and some cannot be scored."""
    rows = responses(1000, 2, np.repeat([0.5, 3], 500)).drop(columns="sc1").astype(object)
    for row, cell in enumerate(["text", "", np.inf, -np.inf, 0, -1] * len(FEATURES)):
        rows.loc[row, list(FEATURES)[row // 6]] = cell
    return rows


def run_experiment(folder, name, settings, rows):
    files = {"train_file": "train.csv", "test_file": "train.csv", "features": "features.csv"}
    files = {key: str(folder / file) for key, file in files.items()}
    # The report needs a Jupyter kernel, and is written after all that matters here.
    with mock.patch.object(Reporter, "create_report"):
        config = {"experiment_id": name, "trim_min": 1, "trim_max": 4, **files, **settings}
        rsmtool.run_experiment(config, str(folder / name), overwrite_output=True)
    shared = ("predict_expected_scores", "standardize_features", "truncate_outliers")
    config = {"experiment_id": name, "experiment_dir": str(folder / name)}
    config |= {key: settings[key] for key in shared if key in settings}
    # rsmpredict fails on a file in which one row has text and another is excluded by a transform.
    has_text = (rows == "text").any(axis=1) | (rows.index == 100)
    scores = []
    for part in (rows[has_text], rows[~has_text]):
        part.to_csv(folder / "part.csv", index=False)
        config["input_features_file"] = str(folder / "part.csv")
        rsmtool.compute_and_save_predictions(config, str(folder / "scores.csv"))
        scores.append(pd.read_csv(folder / "scores.csv", dtype=str))
    pd.concat(scores).to_csv(folder / f"{name}.csv", index=False)


def save_loose_set(folder, rows):
    """A plain SKLL learner with a scaler and a selector that drops a column, scored by fast_predict."""
    train = pd.read_csv(folder / "linear/output/linear_train_preprocessed_features.csv")
    train.loc[5:, "b"] = 0
    values = train[list(FEATURES)].to_dict("records")
    learner = Learner("RescaledSVR", feature_scaling="both", min_feature_count=10)
    learner.train(FeatureSet("train", list(train.index), list(train["sc1"]), values), grid_search=False)
    learner.save(folder / "loose.model")
    calibration = {"train_predictions_mean": 2.4, "train_predictions_sd": 0.8}
    labels = {"human_labels_mean": 2.5, "human_labels_sd": 0.9}
    (folder / "calibration.json").write_text(json.dumps(calibration | labels))

    info = pd.read_csv(folder / "linear/output/linear_feature.csv", index_col="feature")
    modeler = Modeler.load_from_file(str(folder / "loose.model"))
    trims = {"trim": True, "trim_min": 2, "trim_max": 3, "trim_tolerance": 0.25}
    scaling = {"scale": True, "h1_mean": 2.5, "h1_sd": 0.9, **calibration}
    scores = []
    for row in rows.to_dict("records"):
        try:
            features = {name: row[name] for name in FEATURES}
            scores.append(row | rsmtool.fast_predict(features, modeler, info, **trims, **scaling))
        except (ValueError, StopIteration):  # how it refuses a row
            continue
    pd.DataFrame(scores).to_csv(folder / "loose.csv", index=False)


def main():
    logging.disable()
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    responses(200, 1, 0.5).to_csv(folder / "train.csv", index=False)
    rows = new_responses()
    rows.to_csv(folder / "rows.csv", index=False)
    features = [(name, *rule) for name, rule in FEATURES.items()]
    pd.DataFrame(features, columns=["feature", "transform", "sign"]).to_csv(
        folder / "features.csv", index=False
    )
    for name, settings in EXPERIMENTS.items():
        run_experiment(folder, name, settings, rows)
    save_loose_set(folder, rows)


if __name__ == "__main__":
    main()

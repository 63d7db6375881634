"""An XGBoost model and a scikit-learn random forest, against the faster of their peers."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

from forests import HELD_OUT_ROWS, TRAINING_ROWS, make_rows
from measure import FOLDER, Score, checked_bench, microseconds_a_row, prepare, print_table

GOAL = 8.0


def train_boosted() -> tuple[Path, Path]:
    """500 trees of depth 6 on 100 features, and rows that they were not trained on."""
    model, rows = FOLDER / "boosted.ubj", FOLDER / "boosted.parquet"
    if not (model.exists() and rows.exists()):
        print("Training 500 trees of depth 6 (kept for later runs)", file=sys.stderr)
        frame, label = make_rows(100, TRAINING_ROWS + HELD_OUT_ROWS)
        parameters = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.05, "colsample_bytree": 0.5}
        data = xgboost.DMatrix(frame[:TRAINING_ROWS], label[:TRAINING_ROWS])
        xgboost.train(parameters, data, 500).save_model(model)
        frame[TRAINING_ROWS:].to_parquet(rows, index=False)
    return model, rows


def train_bagged(classes: int) -> tuple[Path, Path]:
    """100 fully grown trees on 30 features, as skl2onnx writes them, and rows that they have not seen."""
    model, rows = FOLDER / f"bagged-{classes}.onnx", FOLDER / f"bagged-{classes}.parquet"
    if not (model.exists() and rows.exists()):
        print(f"Training 100 full trees for {classes} classes (kept for later runs)", file=sys.stderr)
        frame, label = make_rows(30, TRAINING_ROWS + HELD_OUT_ROWS)
        frame = frame.fillna(0).astype(np.float32)
        grades = label * (classes // 2) + pd.qcut(frame["f2"] + frame["f3"], classes // 2, labels=False)
        forest = RandomForestClassifier(100, random_state=0, n_jobs=-1)
        forest.fit(frame[:TRAINING_ROWS].to_numpy(), grades[:TRAINING_ROWS])
        # ZipMap would slow ONNX Runtime only.
        graph = to_onnx(
            forest, frame[:1].to_numpy(), options={"zipmap": False}, target_opset={"": 21, "ai.onnx.ml": 3}
        )
        model.write_bytes(graph.SerializeToString())
        frame[TRAINING_ROWS:].to_parquet(rows, index=False)
    return model, rows


def compare(title: str, peers: list[str], cases: dict[str, tuple[Path | None, list[str]]]) -> list[Score]:
    """Each case has its rows and its targets: the peers, then the native engine."""
    table, ratios = [], []
    for name, (rows, targets) in cases.items():
        result = checked_bench(rows, targets, "1")
        for batch in (1, 1024):
            *theirs, native = microseconds_a_row(result, batch, 1)
            ratios.append(min(theirs) / native)
            times = [f"{time:.1f}" for time in theirs]
            table.append([name, f"{batch:,}", *times, f"{native:.2f}", f"**{ratios[-1]:.1f}x**"])
    print_table(
        f"{title}, one thread, microseconds a row", ["Model", "Batch", *peers, "Native", "Speed-up"], table
    )
    return [Score(title, min(ratios), GOAL)]


def boosted() -> list[Score]:
    case = prepare(*train_boosted(), "float32")
    targets = [str(case.model), f"{case.converted}@ort", str(case.converted)]
    return compare("XGBoost", ["XGBoost", "ONNX Runtime"], {"500 trees of depth 6": (case.rows, targets)})


def bagged() -> list[Score]:
    cases: dict[str, tuple[Path | None, list[str]]] = {}
    for classes in (2, 4):
        model, rows = train_bagged(classes)
        cases[f"100 full trees, {classes} classes"] = (rows, [f"{model}@ort", str(model)])
    return compare("Random forests", ["ONNX Runtime"], cases)

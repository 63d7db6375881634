"""Linear models with their preprocessing, against ONNX Runtime on the same file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from measure import FOLDER, Score, checked_bench, microseconds_a_row, prepare, print_table

GOAL = 20.0
FEATURES = 16
ROWS = 4096
TRANSFORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "raw": lambda x: x,
    "sqrt": np.sqrt,
    "log": np.log,
    "inv": np.reciprocal,
    "addOneLn": np.log1p,
}


def make_rows() -> tuple[pd.DataFrame, np.ndarray]:
    """Positive, skewed features, and a score from 1 to 6."""
    rng = np.random.default_rng(0)
    x = 2 + rng.gamma(4, size=(ROWS, FEATURES))
    signal = (x - x.mean(axis=0)) @ rng.standard_normal(FEATURES) / 8 + rng.standard_normal(ROWS) / 2
    return pd.DataFrame(x).add_prefix("F"), np.clip(np.round(3.5 + signal), 1, 6)


def rsmtool_model() -> tuple[Path, Path | None]:
    """Writes the files that RSMTool leaves for a linear model, and converts them."""
    frame, score = make_rows()
    kinds = [list(TRANSFORMS)[at % len(TRANSFORMS)] for at in range(FEATURES)]
    signs = np.where(np.array(kinds) == "inv", -1, 1)
    curved = pd.DataFrame(
        {name: TRANSFORMS[kind](frame[name]) for name, kind in zip(frame, kinds, strict=True)}
    )
    standard = (curved - curved.mean()) / curved.std() * signs
    fitted = Ridge().fit(standard, score)
    raw = fitted.predict(standard)
    tables = {
        "feature": {
            "feature": frame.columns,
            "transform": kinds,
            "sign": signs,
            "train_mean": frame.mean(),
            "train_sd": frame.std(),
            "train_transformed_mean": curved.mean(),
            "train_transformed_sd": curved.std(),
        },
        "coefficients": {"feature": ["Intercept", *frame], "coefficient": [fitted.intercept_, *fitted.coef_]},
        "postprocessing_params": {
            "trim_min": [1],
            "trim_max": 6,
            "trim_tolerance": 0.4998,
            "h1_mean": score.mean(),
            "h1_sd": score.std(),
            "train_predictions_mean": raw.mean(),
            "train_predictions_sd": raw.std(),
        },
    }
    experiment = FOLDER / "rsmtool"
    (experiment / "output").mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(experiment / "output" / f"bench_{name}.csv", index=False)
    frame.to_parquet(FOLDER / "rsmtool.parquet", index=False)
    case = prepare(experiment, FOLDER / "rsmtool.parquet", "float64")
    return case.converted, case.rows


def scaled_model(learner: BaseEstimator, dtype: type) -> tuple[Path, Path | None]:
    frame, score = make_rows()
    frame = frame.astype(dtype)
    classifies = isinstance(learner, LogisticRegression)
    fitted = make_pipeline(StandardScaler(), learner).fit(
        frame.to_numpy(), np.int64(score > 3) if classifies else score
    )
    # ZipMap would slow ONNX Runtime only.
    options = {"zipmap": False} if classifies else None
    graph = to_onnx(fitted, frame[:1].to_numpy(), options=options, target_opset={"": 21, "ai.onnx.ml": 3})
    model = FOLDER / f"scaled-{type(learner).__name__}-{dtype.__name__}.onnx"
    model.write_bytes(graph.SerializeToString())
    frame.to_parquet(model.with_suffix(".parquet"), index=False)
    return model, model.with_suffix(".parquet")


def against_ort() -> list[Score]:
    cases = {
        "RSMTool, float64": rsmtool_model(),
        "Scaler and ridge, float32": scaled_model(Ridge(), np.float32),
        "Scaler and ridge, float64": scaled_model(Ridge(), np.float64),
        "Scaler and logistic, float32": scaled_model(LogisticRegression(), np.float32),
    }
    table, scores = [], []
    for name, (model, rows) in cases.items():
        result = checked_bench(rows, [f"{model}@ort", str(model)], "1")
        for batch in (1, 1024):
            ort, native = (time * 1e3 for time in microseconds_a_row(result, batch, 1))
            table.append([name, f"{batch:,}", f"{ort:,.0f}", f"{native:,.0f}", f"**{ort / native:.1f}x**"])
            if batch == 1:
                scores.append(Score(f"{name}, at one row", ort / native, GOAL))
    header = ["Model", "Batch", "ONNX Runtime", "Native", "Speed-up"]
    print_table(f"Linear pipelines of {FEATURES} features, one thread, nanoseconds a row", header, table)
    return scores

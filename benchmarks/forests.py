"""Trains the two benchmark forests, once, on seeded synthetic rows."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

TRAINING_ROWS = 30_000
HELD_OUT_ROWS = 8_192


@dataclass(frozen=True)
class Recipe:
    name: str
    trees: int
    leaves: int
    features: int


RECIPES = (Recipe("small", 500, 31, 200), Recipe("large", 770, 264, 768))


def make_rows(features: int, rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal and skewed columns, 15% NaN in every fifth, and a noisy label with interactions."""
    rng = np.random.default_rng(features)
    x = rng.standard_normal((rows, features))
    weights = rng.standard_normal(features) / np.sqrt(1 + np.arange(features))
    signal = x @ weights + np.sin(2 * x[:, :10]).sum(axis=1) + (x[:, 10:20] * x[:, 20:30]).sum(axis=1) / 2
    label = signal + rng.logistic(size=rows) > 0
    x[:, 1::4] = np.exp(x[:, 1::4])
    x[:, ::5][rng.random(x[:, ::5].shape) < 0.15] = np.nan
    return pd.DataFrame(x, columns=[f"f{i}" for i in range(features)]), label


def train(recipe: Recipe, folder: Path) -> tuple[Path, Path]:
    """The model's file and a Parquet file of rows that it was not trained on."""
    model, rows = folder / f"{recipe.name}.txt", folder / f"{recipe.name}.parquet"
    if model.exists() and rows.exists():
        return model, rows
    print(f"Training {recipe.trees} trees of {recipe.leaves} leaves (kept for later runs)", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    frame, label = make_rows(recipe.features, TRAINING_ROWS + HELD_OUT_ROWS)
    parameters = {
        "objective": "binary",
        "num_leaves": recipe.leaves,
        "learning_rate": 0.02,
        "feature_fraction": 0.25,
        "deterministic": True,
        "force_col_wise": True,
        "seed": 1,
        "verbose": -1,
    }
    data = lightgbm.Dataset(frame[:TRAINING_ROWS], label[:TRAINING_ROWS])
    lightgbm.train(parameters, data, recipe.trees).save_model(model)
    frame[TRAINING_ROWS:].to_parquet(rows, index=False)
    return model, rows

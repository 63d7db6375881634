"""Rows like those that a scikit-learn model was fitted on, from what it remembers of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .estimators import first_readers
from .model import Array

# Attributes that hold points of the input space.
POINTS = ("_fit_X", "support_vectors_", "X_train_", "cluster_centers_", "means_", "theta_")


def places_of(step: Any, width: int) -> tuple[Any, Any] | None:
    """A centre and a spread for each column that the step reads."""

    def known(name: str, rank: int = 1) -> Any:
        value: Any = getattr(step, name, None)
        fits = isinstance(value, np.ndarray) and value.ndim == rank and value.shape[-1] == width
        return value if fits and value.dtype.kind in "fiu" else None

    scale = known("scale_")
    if known("data_range_") is not None:
        return step.data_min_ + step.data_range_ / 2, step.data_range_ / 3
    for name in ("mean_", "center_", "statistics_"):
        if (centre := known(name)) is not None:
            return centre, np.maximum(abs(centre) / 2, 1) if scale is None else scale
    for name in POINTS:
        if (points := known(name, 2)) is not None:
            return points.mean(axis=0), points.std(axis=0) + 0.1
    return None if scale is None else (np.zeros(width), scale)


def likely_rows(
    estimator: Any, names: list[str], choices: dict[str, list[float]], count: int, seed: int
) -> dict[str, Array]:
    """A column for each name. `choices` has the values of those that are categories."""
    random = np.random.RandomState(seed)
    places = dict.fromkeys(names, (0.0, 1.0))
    for step, read in first_readers(estimator, names):
        if found := places_of(step, len(read)):
            places.update(zip(read, np.nan_to_num(np.transpose(found)).tolist()))
    reach = np.where(random.rand(count) < 0.1, 3, 1)
    columns = {
        name: centre + spread * reach * random.randn(count) for name, (centre, spread) in places.items()
    }
    columns.update({name: random.choice(values, count) for name, values in choices.items() if values})
    return columns

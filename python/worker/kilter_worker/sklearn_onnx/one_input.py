"""A converted model takes one table of numbers, where a pipeline may take named columns and text."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..estimators import first_readers, selected
from ..model import Description, is_a


def code_of(value: Any, categories: list[Any] | None) -> float:
    if isinstance(value, str):
        return categories.index(value) if categories and value in categories else -1
    return np.nan if value is None else float(value)


def taking_codes(estimator: Any, names: list[str], description: Description) -> Any:
    """A copy that picks columns by position, and knows each text category by its code."""
    estimator = copy.deepcopy(estimator)
    for step, columns in list(first_readers(estimator, names)):
        lists = [description.categories.get(name) for name in columns]
        if is_a(step, "sklearn", "ColumnTransformer"):
            present = [name for name in columns if name in description.features]
            step.transformers_ = [
                (title, transformer, [present.index(name) for name in selected(selector, columns)])
                for title, transformer, selector in step.transformers_
                if transformer != "drop" and selected(selector, columns)
            ]
        elif is_a(step, "sklearn", "SimpleImputer"):
            step.statistics_ = np.array(list(map(code_of, step.statistics_, lists)), dtype=float)
        elif is_a(step, "sklearn", "_BaseEncoder") and len(step.categories_) == len(columns):
            step.categories_ = [
                np.array([code_of(value, known) for value in values.tolist()], dtype=float)
                for values, known in zip(step.categories_, lists)
            ]
    return estimator

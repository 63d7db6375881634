"""Finding one's way in a fitted scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from .model import is_a

# Modules whose estimators narrow their input to float32.
FLOAT32_MODULES = ("sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb", "xgboost")


def estimators_in(thing: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Every estimator that it holds, at any depth, and itself."""
    seen = set() if seen is None else seen
    if id(thing) in seen:
        return
    seen.add(id(thing))
    parts: Any = []
    if isinstance(thing, (list, tuple)):
        parts = thing
    elif isinstance(thing, dict):
        parts = thing.values()
    elif type(thing).__module__.startswith("sklearn") or is_a(thing, "sklearn", "BaseEstimator"):
        yield thing
        parts = getattr(thing, "__dict__", {}).values()
    for part in parts:
        yield from estimators_in(part, seen)


def steps_of(thing: Any) -> list[Any]:
    """What rows go through in turn, with nested pipelines and searches opened."""
    if is_a(thing, "sklearn", "BaseSearchCV") and hasattr(thing, "best_estimator_"):
        return steps_of(thing.best_estimator_)
    if is_a(thing, "sklearn", "Pipeline"):
        return [inner for _, step in thing.steps for inner in steps_of(step)]
    return [] if thing is None or isinstance(thing, str) else [thing]


def computes_in_float32(step: Any) -> bool:
    return type(step).__module__.startswith(FLOAT32_MODULES)


def selected(selector: Any, names: list[str]) -> list[str]:
    """The columns that one entry of a ColumnTransformer takes."""
    if isinstance(selector, slice) and isinstance(selector.start or selector.stop, str):
        stop = None if selector.stop is None else names.index(selector.stop) + 1
        return names[names.index(selector.start or names[0]) : stop]
    keys = selector if isinstance(selector, slice) else np.atleast_1d(selector)
    if not isinstance(keys, slice) and (len(keys) == 0 or isinstance(keys[0], str)):
        return [str(key) for key in keys]
    return [str(name) for name in np.array(names, dtype=object)[keys]]


def first_readers(thing: Any, names: list[str]) -> Iterator[tuple[Any, list[str]]]:
    """Each step that sees input columns as they came, or only imputed, with the names of those columns."""
    for step in steps_of(thing):
        yield step, names
        if is_a(step, "sklearn", "ColumnTransformer"):
            for _, transformer, selector in step.transformers_:
                if columns := selected(selector, names):
                    yield from first_readers(transformer, columns)
        elif is_a(step, "sklearn", "BaseHistGradientBoosting"):
            yield from first_readers(getattr(step, "_preprocessor", None), names)
        if not is_a(step, "sklearn", "SimpleImputer"):
            return


def encoded_columns(thing: Any, names: list[str]) -> dict[str, list[Any]]:
    """The categories of each input column that an encoder reads."""
    found: dict[str, list[Any]] = {}
    for step, columns in first_readers(thing, names):
        if is_a(step, "sklearn", "_BaseEncoder") and len(step.categories_) == len(columns):
            for name, values in zip(columns, step.categories_):
                found[name] = list(dict.fromkeys(found.get(name, []) + values.tolist()))
    return found


def used_columns(thing: Any, names: list[str]) -> list[str]:
    """Without those that a first ColumnTransformer drops, such as identifiers."""
    first = steps_of(thing)[0]
    if not is_a(first, "sklearn", "ColumnTransformer"):
        return names
    used = {
        name
        for _, transformer, selector in first.transformers_
        if transformer != "drop"
        for name in selected(selector, names)
    }
    return [name for name in names if name in used]

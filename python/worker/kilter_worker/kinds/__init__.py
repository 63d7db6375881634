"""One module for each kind of object. Its `recognise` gives a Model, or None for another kind."""

from __future__ import annotations

from typing import Any

from .. import Refusal
from ..model import Model
from . import lightgbm_models, rsmtool_models, sklearn_models, xgboost_models

# The first that recognises an object takes it.
KINDS = [lightgbm_models.recognise, xgboost_models.recognise, sklearn_models.recognise]


def model_of(thing: Any, threads: int, rsmtool_settings: dict[str, Any] | None = None) -> Model:
    found = rsmtool_models.recognise(thing, threads, rsmtool_settings or {})
    if found:
        return found
    name = type(thing).__name__
    if callable(getattr(thing, "get_raw_model", None)):
        raw = thing.get_raw_model()
        if type(raw) is not type(thing):
            model = model_of(raw, threads)
            model.description.notes.append(
                f"This is the {type(raw).__name__} that its {name} gives from get_raw_model(); "
                "the wrapper's own logic is left out."
            )
            return model
    for recognise in KINDS:
        found = recognise(thing, threads)
        if found:
            return found
    raise Refusal(
        f"it holds an object of the type '{name}', not a model with predict() or get_raw_model(); "
        "save the model by itself"
    )

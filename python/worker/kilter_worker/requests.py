"""One method for each request. src/runtimes/adapters/python.cc makes them."""

from __future__ import annotations

import json
import platform
import sys
import warnings
from dataclasses import asdict
from typing import Any, Dict, List, Tuple

import numpy as np

from . import kinds, loading
from .model import Array, Model, Output
from .timing import Timer

Fields = Dict[str, Any]
Reply = Tuple[Fields, List[bytes]]

LIBRARIES = {
    "rsmtool": "RSMTool",
    "skll": "SKLL",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "sklearn": "scikit-learn",
}


def packed(output: Output, values: Array) -> bytes:
    if output.dtype == "string":
        return b"".join(str(text).encode(errors="replace") + b"\0" for text in values.ravel().tolist())
    return values.astype(output.dtype).tobytes()


class Session:
    model: Model
    timer: Timer

    def version(self, request: Fields, files: list[bytes]) -> Reply:
        return {"version": platform.python_version()}, []

    def load(self, request: Fields, files: list[bytes]) -> Reply:
        thing, notes = loading.load(files[0].decode(sys.getfilesystemencoding(), "surrogateescape"))
        warnings.simplefilter("ignore")  # printing one for each call would be timed
        self.model = kinds.model_of(thing, request["threads"], json.loads(request["rsmtool"] or "{}"))
        self.model.description.notes += notes
        return self.describe(request, [])

    def describe(self, request: Fields, files: list[bytes]) -> Reply:
        versions = {
            title: getattr(sys.modules.get(name), "__version__", "") for name, title in LIBRARIES.items()
        }
        libraries = [f"{title} {version}" for title, version in versions.items() if version]
        return {**asdict(self.model.description), "libraries": libraries}, []

    def rows(self, request: Fields, files: list[bytes]) -> Array:
        return np.frombuffer(files[0], self.model.description.input_type).reshape(request["shape"]).copy()

    def run(self, request: Fields, files: list[bytes]) -> Reply:
        rows = self.rows(request, files)
        outputs = self.model.description.outputs
        if len(rows):
            arrays = [np.asarray(array) for array in self.model.predict(self.model.prepare(rows))]
        else:
            arrays = [np.zeros([0, *(size or 1 for size in output.row_shape)]) for output in outputs]
        return {"shapes": [array.shape for array in arrays]}, list(map(packed, outputs, arrays))

    def sample(self, request: Fields, files: list[bytes]) -> Reply:
        sample = self.model.sample(request["count"], request["seed"])
        if not sample:
            return {}, []
        fields = {"takes_nan": sample.takes_nan, "takes_infinity": sample.takes_infinity}
        return fields, [sample.rows.tobytes()]

    def prepare_timing(self, request: Fields, files: list[bytes]) -> Reply:
        self.timer = Timer(self.model, self.rows(request, files))
        return {"call": self.timer.name}, []

    def time(self, request: Fields, files: list[bytes]) -> Reply:
        return self.timer.time(request), []

    def export(self, request: Fields, files: list[bytes]) -> Reply:
        exported = self.model.export(request, files)
        return exported.details, exported.files


SESSION = Session()


def answer(request: Fields, files: list[bytes]) -> Reply:
    reply: Reply = getattr(SESSION, request["request"])(request, files)
    return reply

"""Checks what a caller feeds, and puts it in the form that the extension reads."""

import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kilter._engine import Error

_ML_DTYPES = ("bfloat16", "float8_", "float4_", "int4", "uint4", "int2", "uint2")
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if not name.startswith(_ML_DTYPES):
        return np.dtype(object if name == "string" else name)
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError) as error:
        raise Error(f"NumPy has no {name}; add it with: pip install --upgrade ml_dtypes") from error
    return dtype


def make_array(shape: list[int], dtype: str) -> NDArray[Any]:
    try:
        return np.empty(shape, numpy_dtype(dtype))
    except ValueError as error:
        raise Error(f"NumPy cannot hold an output of shape {shape}: {error}") from error


def _onnx_name(dtype: str) -> str:
    return _ONNX_NAMES.get(dtype, dtype.replace("_", ""))


@dataclass(frozen=True)
class Port:
    name: str
    kind: str
    dtype: str
    key_dtype: str
    optional: bool
    shape: list[int | str | None]

    @property
    def onnx_type(self) -> str:
        text = f"tensor({_onnx_name(self.dtype)})"
        if self.kind in ("map", "maps"):
            text = f"map({_onnx_name(self.key_dtype)},{text})"
        if self.kind in ("sequence", "maps"):
            text = f"seq({text})"
        return f"optional({text})" if self.optional else text

    def accept(self, value: Any) -> Any:
        """An array, a list of arrays, a pair of arrays with keys and values, or None."""
        if value is None:
            if self.optional:
                return None
        elif self.kind == "tensor":
            return self._array(value, self.dtype)
        elif self.kind == "map":
            if isinstance(value, Mapping):
                return self._array(list(value), self.key_dtype), self._array(list(value.values()), self.dtype)
        elif isinstance(value, list | tuple):
            if self.kind == "sequence":
                return [self._array(item, self.dtype) for item in value]
            return self._maps(value)
        wanted = {"tensor": "an array", "map": "a dict"}.get(self.kind, "a list")
        raise Error(f"the input {self.name!r} takes {wanted}, found {type(value).__name__}")

    def _maps(self, maps: list[Any] | tuple[Any, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        if not all(isinstance(row, Mapping) and row.keys() == maps[0].keys() for row in maps):
            raise Error(f"the input {self.name!r} takes a list of dicts that have the same keys")
        keys = list(maps[0]) if maps else []
        values = self._array([row[key] for row in maps for key in keys], self.dtype)
        return self._array(keys, self.key_dtype), values.reshape(len(maps), len(keys))

    def _array(self, value: Any, dtype_name: str) -> NDArray[Any]:
        """Lists take the input's type. An array is never narrowed, as that can move a tree's decision."""
        dtype = numpy_dtype(dtype_name)
        if type(value) is np.ndarray and value.dtype is dtype:
            return value
        untyped = isinstance(value, list | tuple | int | float | complex) and not isinstance(
            value, np.generic
        )
        try:
            array = np.asarray(value, dtype if untyped or dtype_name == "string" else None)
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(f"the input {self.name!r} takes an array of {dtype_name}: {error}") from error
        if array.dtype != dtype:
            raise Error(
                f"the input {self.name!r} takes {dtype}, found {array.dtype}; convert it with astype()"
            )
        if untyped and dtype.kind in "iu" and not np.array_equal(array, value):
            raise Error(f"the input {self.name!r} takes {dtype}, which cannot hold the values given")
        return array

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kilter._engine import Error, Port, SessionPool

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size in `shape` is a number, a symbol, or None where unknown."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


def _describe(port: Port) -> NodeArg:
    tensor = f"tensor({_ONNX_TYPE_NAMES.get(port.dtype, port.dtype)})"
    if port.is_maps:
        return NodeArg(port.name, f"seq(map({tensor}))", [])
    return NodeArg(port.name, tensor, port.shape or [])


def _to_array(name: str, dtype: np.dtype[Any], value: ArrayLike) -> NDArray[Any]:
    """Lists take the input's type. An array is never narrowed, as that can move a tree's decision."""
    try:
        array = np.asarray(value, dtype=dtype if isinstance(value, list | tuple) else None)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"the input {name!r} takes an array of {dtype}: {error}") from error
    if dtype.kind == "O":
        if not all(isinstance(item, str) for item in array.flat):
            raise Error(f"the input {name!r} takes strings, found {array.dtype}")
        return array
    if array.dtype != dtype:
        raise Error(f"the input {name!r} takes {dtype}, found {array.dtype}; convert it with astype()")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


class InferenceSession:
    """A compiled model, with the methods of ONNX Runtime's class. Several threads may call it at once.

    `threads` is for each call, and 0 means one for each core. `level` runs from 0, the reference
    operators, to 3.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        threads: int = 1,
        level: int = 3,
        device: str = "cpu",
        fallback: bool = True,
    ) -> None:
        self._pool = SessionPool(path_or_bytes, threads, level, device, fallback)
        self._input_types = {
            port.name: np.dtype("O" if port.dtype == "string" else port.dtype) for port in self._pool.inputs
        }
        self._output_positions = {port.name: at for at, port in enumerate(self._pool.outputs)}

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike]) -> list[Any]:
        """The named outputs, or all for None. ZipMap gives a list of dicts, any other an array."""
        if input_feed.keys() != self._input_types.keys():
            raise Error(f"the model takes the inputs {list(self._input_types)}, found {list(input_feed)}")
        names = output_names or self._output_positions
        for name in names:
            if name not in self._output_positions:
                raise Error(f"the model has no output {name!r}; it has {list(self._output_positions)}")
        arrays = [_to_array(name, dtype, input_feed[name]) for name, dtype in self._input_types.items()]
        outputs = self._pool.run(arrays)
        results: list[Any] = []
        for name in names:
            values, keys = outputs[self._output_positions[name]]
            if keys is None:
                results.append(values)
            else:
                labels, rows = keys.tolist(), np.atleast_2d(values).tolist()
                results.append([dict(zip(labels, row, strict=True)) for row in rows])
        return results

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._pool.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._pool.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._pool.metadata)

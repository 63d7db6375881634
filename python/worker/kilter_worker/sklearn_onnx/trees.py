"""Corrections to skl2onnx's trees, which send every NaN right and round float64 thresholds to float32."""

from __future__ import annotations

import sys
from typing import Any, Callable

import numpy as np
from onnx import TensorProto, numpy_helper
from skl2onnx.common import tree_ensemble
from skl2onnx.common._container import ModelComponentContainer

# These ride along with a node's attributes, until the node is made.
THRESHOLDS = "exact_thresholds"
VOTES = "exact_class_weights"
NARROWS = "reads_float32"


def with_exact_splits(add_tree: Callable[..., None]) -> Callable[..., None]:
    def add(attributes: dict[str, Any], is_classifier: bool, tree: Any, *more: Any, **named: Any) -> None:
        first = len(attributes["nodes_values"])
        add_tree(attributes, is_classifier, tree, *more, **named)
        is_histogram = hasattr(tree, "nodes")
        if is_histogram:
            nodes = tree.nodes
            thresholds = nodes["num_threshold" if "num_threshold" in nodes.dtype.names else "threshold"]
            nan_left = nodes["missing_go_to_left"]
        else:
            thresholds = tree.threshold
            nan_left = getattr(tree, "missing_go_to_left", np.zeros(len(thresholds)))
        attributes["nodes_missing_value_tracks_true"][first:] = [int(bool(left)) for left in nan_left]
        attributes.setdefault(THRESHOLDS, []).extend(thresholds.tolist())
        attributes[VOTES] = attributes.get("class_weights")
        attributes[NARROWS] = not is_histogram

    return add


class TreeCorrections:
    """Set `is_wide` and `input_is_narrow` before each conversion."""

    is_wide = True  # whether the graph computes in float64
    input_is_narrow = False

    def __init__(self) -> None:
        for name in ("add_tree_to_attribute_pairs", "add_tree_to_attribute_pairs_hist_gradient_boosting"):
            original = getattr(tree_ensemble, name)
            corrected = with_exact_splits(original)
            for title, module in list(sys.modules.items()):
                if title.startswith("skl2onnx.") and getattr(module, name, None) is original:
                    setattr(module, name, corrected)
        self.add_node = ModelComponentContainer.add_node

        def add_node(
            container: Any, op_type: str, inputs: Any, outputs: Any, *more: Any, **named: Any
        ) -> Any:
            thresholds, narrows = named.pop(THRESHOLDS, None), named.pop(NARROWS, False)
            votes = named.pop(VOTES, None)
            if thresholds is not None and self.is_wide:
                widen(named, thresholds, votes)
                inputs = self.narrowed(container, inputs, named["name"]) if narrows else inputs
            return self.add_node(container, op_type, inputs, outputs, *more, **named)

        ModelComponentContainer.add_node = add_node

    def narrowed(self, container: Any, inputs: Any, name: str) -> str:
        """scikit-learn's plain trees compare float32 values with float64 thresholds."""
        value: str = inputs if isinstance(inputs, str) else inputs[0]
        if value == "input" and self.input_is_narrow:
            return value
        for proto_type in (TensorProto.FLOAT, TensorProto.DOUBLE):
            cast = f"{name}_cast_{proto_type}"
            self.add_node(container, "Cast", [value], [cast], name=cast, to=proto_type)
            value = cast
        return value


def widen(attributes: dict[str, Any], thresholds: list[float], votes: list[float] | None) -> None:
    if votes:
        attributes["class_weights"] = votes
    attributes.update(nodes_values=thresholds, op_version=3)
    attributes.pop("nodes_hitrates", None)
    for name in ("nodes_values", "target_weights", "class_weights", "base_values"):
        if name in attributes:
            values = np.array(attributes.pop(name), np.float64).ravel()
            attributes[f"{name}_as_tensor"] = numpy_helper.from_array(values)

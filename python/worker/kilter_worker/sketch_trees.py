"""scikit-learn's trees as a float64 TreeEnsemble that sends every row the same way."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .model import Array
from .sketch import INT64, Value


@dataclass
class Tree:
    """Arrays with an entry for each node, the root first."""

    is_leaf: Array
    feature: Array
    threshold: Array  # what is at most this goes left
    left: Array
    right: Array
    value: Array


def widened(thresholds: Array) -> Array:
    """For each, the largest float64 that is still at most the threshold once it is narrowed to float32."""
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def tree_of(estimator: Any) -> Tree:
    tree = estimator.tree_
    left, right = tree.children_left, tree.children_right
    return Tree(left < 0, tree.feature, widened(tree.threshold), left, right, tree.value[:, 0, :].copy())


def histogram_tree_of(predictor: Any) -> Tree:
    """These compare in float64."""
    nodes = predictor.nodes
    left, right = nodes["left"].astype(np.int64), nodes["right"].astype(np.int64)
    return Tree(
        nodes["is_leaf"] > 0, nodes["feature_idx"], nodes["num_threshold"], left, right, nodes["value"]
    )


def sum_of_leaves(rows: Value, trees: list[Tree], targets: int) -> Value:
    """[N, targets], where tree t adds its leaf's one value to the target t mod `targets`."""
    lists: dict[str, list[int]] = {}
    thresholds: list[float] = []
    weights: list[float] = []

    def extend(name: str, values: Any) -> None:
        lists.setdefault(name, []).extend(np.asarray(values, np.int64).tolist())

    for number, tree in enumerate(trees):
        leaves = np.flatnonzero(tree.is_leaf)
        # The operator has no tree without a split, so a lone leaf is both children of one.
        is_lone = len(tree.is_leaf) == 1
        splits = np.zeros(1, int) if is_lone else np.flatnonzero(~tree.is_leaf)
        ids = np.zeros(len(tree.is_leaf), np.int64)
        ids[splits] = len(thresholds) + np.arange(len(splits))
        ids[leaves] = len(weights) + np.arange(len(leaves))
        extend("tree_roots", [len(thresholds)])
        extend("nodes_featureids", [0] if is_lone else tree.feature[splits])
        for side, children in (("true", tree.left), ("false", tree.right)):
            reached = splits if is_lone else children[splits]
            extend(f"nodes_{side}nodeids", ids[reached])
            extend(f"nodes_{side}leafs", tree.is_leaf[reached])
        extend("leaf_targetids", [number % targets] * len(leaves))
        thresholds += tree.threshold[splits].tolist()
        weights += tree.value[leaves].ravel().tolist()
    return rows.then(
        "TreeEnsemble",
        n_targets=targets,
        nodes_modes=np.zeros(len(thresholds), np.uint8),
        nodes_splits=np.array(thresholds, np.float64),
        leaf_weights=np.array(weights, np.float64),
        **lists,
    )


def mean_shares(rows: Value, trees: list[Tree]) -> Value:
    """[N, classes]. A leaf has one weight, so each gives its place in a table of all the leaves' shares."""
    shares = np.concatenate([tree.value[tree.is_leaf] for tree in trees])
    first = 0
    for tree in trees:
        tree.value = first + np.cumsum(tree.is_leaf) - 1
        first += int(tree.is_leaf.sum())
    places = sum_of_leaves(rows, trees, len(trees)).then("Cast", to=INT64)
    return places.looked_up_in(shares / shares.sum(axis=1, keepdims=True)).summed() / len(trees)

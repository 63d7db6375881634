"""Support vector machines and nearest neighbours in float64. ONNX's own operators for them are float32."""

# To mypy, a Value combined with an estimator's untyped attribute is untyped too.
# mypy: warn-return-any=False

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from . import Refusal
from .model import Array
from .sketch import Value

# libsvm goes on until its probabilities settle, which takes a few sweeps. A graph has a fixed number.
SWEEPS = 16


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)


def squared_distances(rows: Value, points: Array) -> Value:
    # About the points' centre, so that large values do not cancel.
    centre = points.mean(axis=0)
    rows, points = rows - centre, points - centre
    return rows @ (-2 * points.T) + (rows * rows).summed(keep_axis=True) + (points * points).sum(axis=1)


def kernel_values(rows: Value, machine: Any) -> Value:
    vectors = dense(machine.support_vectors_)
    if len(vectors) == 0:
        raise Refusal(f"its {type(machine).__name__} has no support vectors, and predicts a constant")
    if machine.kernel == "rbf":
        return (squared_distances(rows, vectors) * -machine._gamma).then("Exp")
    if machine.kernel == "linear":
        return rows @ vectors.T
    if machine.kernel not in ("poly", "sigmoid"):
        raise Refusal("a kernel other than rbf, linear, poly or sigmoid cannot be converted")
    inner = (rows @ vectors.T) * machine._gamma + machine.coef0
    return inner.then("Pow", machine.degree) if machine.kernel == "poly" else inner.then("Tanh")


def svr(rows: Value, machine: Any) -> Value:
    return kernel_values(rows, machine) @ dense(machine.dual_coef_)[0] + machine.intercept_[0]


def pairs_of(machine: Any) -> list[tuple[int, int]]:
    return list(combinations(range(len(machine.classes_)), 2))


def duels(rows: Value, machine: Any) -> Value:
    """[N, pairs of classes], above 0 where the first of the pair wins."""
    duals = dense(machine._dual_coef_)
    owners = np.repeat(np.arange(len(machine.classes_)), machine.n_support_)
    weights = [
        duals[second - 1] * (owners == first) + duals[first] * (owners == second)
        for first, second in pairs_of(machine)
    ]
    return kernel_values(rows, machine) @ np.transpose(weights) + machine._intercept_


def svc_choice(rows: Value, machine: Any) -> Value:
    if getattr(machine, "break_ties", False):
        raise Refusal("an SVC with break_ties cannot be converted")
    firsts, seconds = np.eye(len(machine.classes_))[np.transpose(pairs_of(machine))]
    return (duels(rows, machine).is_above(0) @ (firsts - seconds) + seconds.sum(axis=0)).best()


def svc_probabilities(rows: Value, machine: Any) -> Value:
    """The second method of Wu, Lin and Weng (2004), stopped where libsvm stops it."""
    count, pairs = len(machine.classes_), pairs_of(machine)
    wins = (0 - (duels(rows, machine) * machine.probA_ + machine.probB_)).then("Sigmoid")
    wins = wins.then("Max", 1e-7).then("Min", 1 - 1e-7)
    losses = 1 - wins
    terms = wins.sketch.node("Concat", losses * losses, wins * wins, wins * losses, axis=1)
    places = np.zeros((3, len(pairs), count, count))
    for pair, (first, second) in enumerate(pairs):
        places[0, pair, first, first] = places[1, pair, second, second] = 1
        places[2, pair, first, second] = places[2, pair, second, first] = -1
    flat = terms @ places.reshape(-1, count * count)
    matrix = flat.reshaped(count, count)
    diagonal = flat.columns(np.arange(count) * (count + 1)).reshaped(count, 1)
    shares = diagonal * 0 + 1 / count
    units = [wins.sketch.value_of(unit[:, None]) for unit in np.eye(count)]

    def slack() -> Value:
        product = matrix @ shares
        return (shares * product).summed(keep_axis=True) - product

    for _ in range(SWEEPS):
        errors = slack()
        gain = errors.then("Abs").then("ReduceMax", axes=[1]).is_above(0.005 / count) / diagonal
        for unit in units:
            shares = shares + (errors if unit is units[0] else slack()) * gain * unit
            shares = shares / shares.summed(keep_axis=True)
    return shares.reshaped(count)


def neighbours_mean(rows: Value, estimator: Any, values: Array) -> Value:
    """[N, width], from `values`, which has a row of that width for each training row."""
    if estimator.effective_metric_ != "euclidean" or estimator.weights not in ("uniform", "distance"):
        raise Refusal("neighbours are converted only by Euclidean distance, with uniform or distance weights")
    count = estimator.n_neighbors
    squares, nearest = squared_distances(rows, dense(estimator._fit_X)).smallest(count)
    found = nearest.looked_up_in(values)
    if estimator.weights == "uniform":
        return found.summed() / count
    # A training row itself outweighs all others.
    weights = squares.then("Max", 1e-200).then("Sqrt").then("Reciprocal").reshaped(count, 1)
    return (found * weights).summed() / weights.summed()

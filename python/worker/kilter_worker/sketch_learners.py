"""The estimators that SKLL offers, in standard float64 operators. Each takes rows [N, features]."""

# To mypy, a Value combined with an estimator's untyped attribute is untyped too.
# mypy: warn-return-any=False

from __future__ import annotations

from typing import Any, Callable, Dict

import numpy as np

from . import Refusal
from . import sketch_kernels as kernels
from .model import is_a, package_of
from .sketch import INT64, Indices, Value
from .sketch_trees import histogram_tree_of, mean_shares, sum_of_leaves, tree_of

# By the name of a scikit-learn class.
Rules = Dict[str, Callable[[Value, Any], Value]]

ACTIVATIONS = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}


def linear(rows: Value, estimator: Any) -> Value:
    return rows @ np.atleast_2d(kernels.dense(estimator.coef_)).T + np.ravel(estimator.intercept_)


def trees_of(estimator: Any) -> list[Any]:
    return [tree_of(tree) for tree in getattr(estimator, "estimators_", [estimator])]


def forest(rows: Value, estimator: Any) -> Value:
    trees = trees_of(estimator)
    return sum_of_leaves(rows, trees, 1) / len(trees)


def boosted(rows: Value, estimator: Any) -> Value:
    if estimator.init not in (None, "zero"):
        raise Refusal("gradient boosting from an `init` estimator cannot be converted")
    trees = [tree_of(tree) for tree in estimator.estimators_.ravel()]
    start = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_)))[0]
    return sum_of_leaves(rows, trees, len(start)) * estimator.learning_rate + start


def histogram_boosted(rows: Value, estimator: Any) -> Value:
    if estimator.is_categorical_ is not None or estimator.loss in ("poisson", "gamma"):
        raise Refusal("histogram boosting with categories, or a Poisson or gamma loss, cannot be converted")
    trees = [histogram_tree_of(tree) for stage in estimator._predictors for tree in stage]
    start = np.ravel(estimator._baseline_prediction)
    return sum_of_leaves(rows, trees, len(start)) + start


def perceptron(rows: Value, estimator: Any) -> Value:
    if estimator.out_activation_ == "exp":
        raise Refusal("a perceptron with a Poisson loss cannot be converted")
    for layer, (weights, bias) in enumerate(zip(estimator.coefs_, estimator.intercepts_)):
        rows = (rows.then(ACTIVATIONS[estimator.activation]) if layer else rows) @ weights + bias
    return rows


def side_by_side(columns: list[Value]) -> Value:
    return columns[0].sketch.node("Concat", *columns, axis=1)


def bagged(rows: Value, estimator: Any) -> Value:
    members = zip(estimator.estimators_, estimator.estimators_features_)
    scores = [regression(rows.columns(columns), member) for member, columns in members]
    return side_by_side(scores).summed() / len(scores)


def weighted_median(rows: Value, estimator: Any) -> Value:
    count = len(estimator.estimators_)
    ordered, order = side_by_side([regression(rows, member) for member in estimator.estimators_]).smallest(
        count
    )
    reached = order.looked_up_in(estimator.estimator_weights_[:count]).then("CumSum", Indices(1))
    shortfalls = (reached.columns([count - 1]) * 0.5).is_above(reached)
    return ordered.then("GatherElements", shortfalls.summed(keep_axis=True).then("Cast", to=INT64), axis=1)


REGRESSORS: Rules = {
    "LinearModel": linear,
    "BaseSGDRegressor": linear,
    "RANSACRegressor": lambda rows, estimator: regression(rows, estimator.estimator_),
    "SVR": kernels.svr,
    "DecisionTreeRegressor": forest,
    "ForestRegressor": forest,
    "GradientBoostingRegressor": boosted,
    "HistGradientBoostingRegressor": histogram_boosted,
    "AdaBoostRegressor": weighted_median,
    "BaggingRegressor": bagged,
    "MLPRegressor": perceptron,
    "KNeighborsRegressor": lambda rows, estimator: kernels.neighbours_mean(
        rows, estimator, estimator._y[:, None]
    ),
}


def for_each_class(scores: Value, estimator: Any) -> Value:
    """Of two classes, the first has no score of its own."""
    return scores * [0, 1] if len(estimator.classes_) == 2 else scores


def softmax_of(scores: Callable[[Value, Any], Value]) -> Callable[[Value, Any], Value]:
    return lambda rows, estimator: for_each_class(scores(rows, estimator), estimator).then("Softmax", axis=1)


def logistic(rows: Value, estimator: Any) -> Value:
    # Which of its settings mean one class against the rest has changed between versions, so ask it.
    scores = linear(rows, estimator)
    probe = np.full((1, estimator.n_features_in_), 0.1 / (1e-9 + np.abs(estimator.coef_).sum()))
    margins, given = np.ravel(estimator.decision_function(probe)), estimator.predict_proba(probe)[0]
    if len(margins) == 1:
        is_doubled = abs(given[1] - 1 / (1 + np.exp(-margins[0]))) > 1e-12
        return (scores * [-int(is_doubled), 1]).then("Softmax", axis=1)
    if np.allclose(given, np.exp(margins) / np.exp(margins).sum(), rtol=1e-12, atol=0):
        return scores.then("Softmax", axis=1)
    # The logarithms of the sigmoids, which stay apart when all of those are tiny.
    tail = ((0 - scores.then("Abs")).then("Exp") + 1).then("Log")
    return (scores.then("Min", 0) - tail).then("Softmax", axis=1)


def stochastic(rows: Value, estimator: Any) -> Value:
    if estimator.loss not in ("log", "log_loss"):
        raise Refusal(
            f"the probabilities of an SGDClassifier with the loss {estimator.loss} cannot be converted"
        )
    return logistic(rows, estimator)


def boosted_margins(rows: Value, estimator: Any) -> Value:
    return boosted(rows, estimator) * (2 if estimator.loss == "exponential" else 1)


def forest_shares(rows: Value, estimator: Any) -> Value:
    return mean_shares(rows, trees_of(estimator))


def bagged_shares(rows: Value, estimator: Any) -> Value:
    spread = np.eye(len(estimator.classes_))
    shares = [
        probabilities(rows.columns(columns), member) @ spread[member.classes_]
        for member, columns in zip(estimator.estimators_, estimator.estimators_features_)
    ]
    return sum(shares[1:], shares[0]) / len(shares)


def weighted_votes(rows: Value, estimator: Any) -> Value:
    if getattr(estimator, "algorithm", "") == "SAMME.R":
        raise Refusal("an AdaBoostClassifier with the algorithm SAMME.R cannot be converted")
    votes = [
        choice(rows, member).looked_up_in(weight * (member.classes_[:, None] == estimator.classes_))
        for member, weight in zip(estimator.estimators_, estimator.estimator_weights_)
    ]
    return sum(votes[1:], votes[0]).best()


PROBABILITIES: Rules = {
    "LogisticRegression": logistic,
    "SGDClassifier": stochastic,
    "SVC": kernels.svc_probabilities,
    "DecisionTreeClassifier": forest_shares,
    "ForestClassifier": forest_shares,
    "GradientBoostingClassifier": softmax_of(boosted_margins),
    "HistGradientBoostingClassifier": softmax_of(histogram_boosted),
    "BaggingClassifier": bagged_shares,
    "MLPClassifier": softmax_of(perceptron),
    "MultinomialNB": lambda rows, estimator: (
        rows @ estimator.feature_log_prob_.T + estimator.class_log_prior_
    ).then("Softmax", axis=1),
    "KNeighborsClassifier": lambda rows, estimator: kernels.neighbours_mean(
        rows, estimator, np.eye(len(estimator.classes_))[estimator._y]
    ),
}

# Those that do not go by their probabilities.
CHOICES: Rules = {
    "LinearClassifierMixin": lambda rows, estimator: for_each_class(
        linear(rows, estimator), estimator
    ).best(),
    "SVC": kernels.svc_choice,
    "AdaBoostClassifier": weighted_votes,
}


def rule_for(rules: Rules, estimator: Any) -> Callable[[Value, Any], Value] | None:
    # A class of the user's own may predict anything.
    if package_of(estimator) not in ("sklearn", "skll"):
        return None
    return next((rule for name, rule in rules.items() if is_a(estimator, "sklearn", name)), None)


def regression(rows: Value, estimator: Any) -> Value:
    """[N, 1], with the rescaling of SKLL's Rescaled* classes."""
    rule = rule_for(REGRESSORS, estimator)
    if not rule:
        raise Refusal(f"its {type(estimator).__name__} can be run, but not converted")
    score = rule(rows, estimator).reshaped(1)
    if getattr(estimator, "rescale", False):
        score = (score - estimator.yhat_mean) / estimator.yhat_sd * estimator.y_sd + estimator.y_mean
    if getattr(estimator, "constrain", False):
        score = score.then("Min", estimator.y_max).then("Max", estimator.y_min)
    return score


def probabilities(rows: Value, estimator: Any) -> Value:
    """[N, classes]"""
    rule = rule_for(PROBABILITIES, estimator)
    if not rule:
        raise Refusal(f"the probabilities of its {type(estimator).__name__} cannot be converted")
    return rule(rows, estimator)


def choice(rows: Value, estimator: Any) -> Value:
    """int64 [N]: a position in its classes."""
    rule = rule_for(CHOICES, estimator)
    if not rule and not rule_for(PROBABILITIES, estimator):
        raise Refusal(f"its {type(estimator).__name__} can be run, but not converted")
    return rule(rows, estimator) if rule else probabilities(rows, estimator).best()

"""Small seeded XGBoost models of every kind, and rows aimed at their splits."""

import json

import numpy as np
import xgboost as xgb

ROWS = 300
CATEGORICAL = {"feature_types": ["q", "q", "q", "c", "c"], "enable_categorical": True}


def real(signal):
    return signal + 3


def positive(signal):
    return np.exp(signal / 4)


def binary(signal):
    return signal > 1


def classes(signal):
    return np.digitize(signal, [-0.5, 1.5])


def several(signal):
    return np.column_stack([signal, 5 - signal, signal**2 / 4])


# The label, the objective, and other parameters.
KINDS = {
    "squared": (real, "reg:squarederror", {}),
    "squared log": (positive, "reg:squaredlogerror", {}),
    "huber": (real, "reg:pseudohubererror", {}),
    "absolute": (real, "reg:absoluteerror", {}),
    "quantiles": (real, "reg:quantileerror", {"quantile_alpha": [0.1, 0.9]}),
    "fraction": (lambda signal: 1 / (1 + np.exp(-signal)), "reg:logistic", {}),
    "gamma": (positive, "reg:gamma", {}),
    "tweedie": (positive, "reg:tweedie", {}),
    "count": (lambda signal: np.round(positive(signal) * 3), "count:poisson", {}),
    "cox": (positive, "survival:cox", {"base_score": 0.7}),
    "aft": (positive, "survival:aft", {}),
    "pairwise": (classes, "rank:pairwise", {}),
    "ndcg": (classes, "rank:ndcg", {}),
    "map": (binary, "rank:map", {}),
    "binary": (binary, "binary:logistic", {}),
    "logitraw": (binary, "binary:logitraw", {"base_score": 0.3}),
    "hinge": (binary, "binary:hinge", {}),
    "softprob": (classes, "multi:softprob", {"num_class": 3}),
    "softmax": (classes, "multi:softmax", {"num_class": 3}),
    "several labels": (lambda signal: several(signal) > 1, "binary:logistic", {}),
    "several outputs": (several, "reg:squarederror", {}),
    "vector leaves": (several, "reg:squarederror", {"multi_strategy": "multi_output_tree"}),
    "vector classes": (classes, "multi:softprob", {"num_class": 3, "multi_strategy": "multi_output_tree"}),
    "dart": (classes, "multi:softprob", {"num_class": 3, "booster": "dart", "rate_drop": 0.5}),
    "parallel": (classes, "multi:softprob", {"num_class": 3, "num_parallel_tree": 3, "subsample": 0.6}),
    "pruned": (real, "reg:squarederror", {"tree_method": "exact", "gamma": 20, "max_depth": 6}),
    "no splits": (several, "reg:squarederror", {"gamma": 1e9, "multi_strategy": "multi_output_tree"}),
    "category sets": (binary, "binary:logistic", {"max_cat_to_onehot": 1, "data": CATEGORICAL}),
    "one category a split": (real, "reg:squarederror", {"max_cat_to_onehot": 99, "data": CATEGORICAL}),
}


def table(seed):
    """Two real columns, one with many zeros, and two of codes. All have gaps."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS, 5)).astype(np.float32)
    x[:, 2] = np.round(x[:, 2])
    x[:, 3:] = random.integers(0, [7, 40], (ROWS, 2))
    signal = x[:, 0] + x[:, 1] * (x[:, 2] == 0) + 2 * (x[:, 3] % 3 == 0) - (x[:, 4] % 2)
    x[random.random(x.shape) < 0.1] = np.nan
    return x, signal


def train(kind, seed=0, rounds=4, missing=np.nan):
    label, objective, parameters = KINDS[kind]
    parameters = {"objective": objective, "max_depth": 4, "nthread": 1, "seed": seed, **parameters}
    x, signal = table(seed)
    data = xgb.DMatrix(x, label(signal), missing=missing, nthread=1, **parameters.pop("data", {}))
    if objective == "survival:aft":
        data.set_info(label_lower_bound=label(signal), label_upper_bound=label(signal) * 2)
    if objective.startswith("rank:"):
        data.set_group([30] * (ROWS // 30))
    return xgb.train(parameters, data, rounds)


def as_json(booster):
    return json.loads(booster.save_raw("json"))


def stored(document):
    """The object that holds the trees."""
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def split_rows(booster, dtype=np.float32, seed=0):
    """For each split, rows that reach it and hold the values on which its decision could go wrong."""
    random = np.random.default_rng(seed)
    rows = list(table(seed)[0][:20])
    for tree in stored(as_json(booster))["trees"]:
        codes = {
            node: tree["categories"][start : start + size]
            for node, start, size in zip(
                tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
            )
        }
        reaching = [(0, rows[random.integers(20)].astype(dtype))]
        for node, row in reaching:
            if tree["left_children"][node] == -1:
                continue
            if node in codes:
                member = codes[node][-1]
                values = [99, member, member + 0.7, member + 1, -1, -0.5, 0.5, 2**24]
            else:
                edge = np.float32(tree["split_conditions"][node])
                below = np.nextafter(edge, -np.inf, dtype=np.float32)
                halfway = (float(edge) + float(below)) / 2
                values = [below, edge, halfway, np.nextafter(halfway, -np.inf), np.nextafter(halfway, np.inf)]
            aimed = np.tile(row, (len(values) + 5, 1))
            aimed[:, tree["split_indices"][node]] = [*values, np.nan, 0, -0.0, np.inf, -np.inf]
            rows.extend(aimed)
            reaching += [(tree["left_children"][node], aimed[0]), (tree["right_children"][node], aimed[1])]
    return np.array(rows, dtype)


def scores_of(booster, rows, **options):
    """What a converted model should give: both columns of a binary classifier, and no bare label."""
    objective = as_json(booster)["learner"]["objective"]["name"]
    if objective == "multi:softmax":
        powers = np.exp(booster.inplace_predict(rows, predict_type="margin", **options))
        return powers / powers.sum(axis=1, keepdims=True)
    scores = booster.inplace_predict(rows, **options).reshape(len(rows), -1)
    is_binary = objective == "binary:logistic" and scores.shape[1] == 1
    return np.column_stack([1 - scores, scores]) if is_binary else scores

"""Small LightGBM models of every kind, and rows aimed at their splits, built without Kilter."""

import zlib

import lightgbm as lgb
import numpy as np
import pandas as pd

ZERO_BAND = float(np.float32(1e-35))
ROWS = 600


def fit(x, y, rounds=8, dataset=None, **params):
    defaults = {"num_leaves": 8, "min_data_in_leaf": 5, "min_data_per_group": 5, "learning_rate": 0.3}
    fixed = {"num_threads": 1, "verbose": -1, "seed": 1}
    return lgb.train({**defaults, **fixed, **params}, lgb.Dataset(x, y, **(dataset or {})), rounds)


def numbers(rng):
    """Columns with NaN, with zeros, with both and with neither, and a signal that uses them all."""
    x = rng.normal(size=(ROWS, 5))
    x[:, 1:3][rng.random((ROWS, 2)) < 0.2] = 0
    x[:, 2:4][rng.random((ROWS, 2)) < 0.15] = np.nan
    signal = np.nan_to_num(x, nan=1.5) @ [1, -1, 0.7, 0.5, 0.3] + 2 * (x[:, 1] == 0)
    return x, signal + rng.normal(scale=0.2, size=ROWS)


def on_numbers(label=lambda s: s, dataset=None, **params):
    def train(rng):
        x, signal = numbers(rng)
        return fit(x, label(signal), dataset=dataset, **params)

    return train


def on_categories(count, **params):
    def train(rng):
        x, signal = numbers(rng)
        codes = rng.integers(count, size=(ROWS, 2))
        effect = rng.normal(scale=3, size=count)[codes].sum(axis=1)
        x = np.column_stack([codes[:, 0], x, codes[:, 1]])
        x[rng.random(ROWS) < 0.05, 0] = np.nan
        return fit(x, signal + effect, dataset={"categorical_feature": [0, 6]}, cat_smooth=1, **params)

    return train


def only_categories(rng):
    codes = rng.integers(9, size=(ROWS, 2))
    y = rng.normal(size=9)[codes].prod(axis=1)
    return fit(codes.astype(float), y, dataset={"categorical_feature": [0, 1]})


def on_pandas(rng):
    x, signal = numbers(rng)
    frame = pd.DataFrame({"amount": x[:, 0], "town": pd.Categorical(rng.choice(list("abcdef"), ROWS))})
    frame["grade"] = pd.Categorical(rng.choice([10, 20, 30], ROWS), ordered=True)
    return fit(frame, signal + frame["town"].cat.codes % 2 * 3 + frame["grade"].cat.codes)


def two_decimals(rng):
    x = rng.integers(1490, 1530, size=(ROWS, 3)) / 100
    return fit(x, np.sin(40 * x).sum(axis=1), rounds=20)


def some_one_leaf_trees(rng):
    """The third class never occurs, so its trees have no split."""
    x, signal = numbers(rng)
    return fit(x, signal > 0, objective="multiclass", num_class=3)


def no_trees(rng):
    return lgb.Booster({"verbose": -1, "num_threads": 1}, lgb.Dataset(*numbers(rng)))


def squared_error(scores, data):
    return scores - data.get_label(), np.ones_like(scores)


def positive(signal):
    return np.exp(signal / 2)


def fraction(signal):
    return 1 / (1 + np.exp(-signal))


def two_classes(signal):
    return signal > 0.5


def three_classes(signal):
    return np.digitize(signal, [0, 1.5])


FOREST = {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1}
QUERIES = {"group": [20] * (ROWS // 20)}
SQUARABLE = ["regression", "regression_l1", "fair", "quantile", "mape", "huber"]
KINDS = {
    **{name: on_numbers(objective=name) for name in SQUARABLE},
    **{f"{name}_sqrt": on_numbers(objective=name, reg_sqrt=True) for name in SQUARABLE},
    **{name: on_numbers(positive, objective=name) for name in ["poisson", "gamma", "tweedie"]},
    **{name: on_numbers(fraction, objective=name) for name in ["cross_entropy", "cross_entropy_lambda"]},
    **{name: on_numbers(three_classes, QUERIES, objective=name) for name in ["lambdarank", "rank_xendcg"]},
    "custom": on_numbers(objective=squared_error),
    "binary": on_numbers(two_classes, objective="binary"),
    "binary_sigmoid": on_numbers(two_classes, objective="binary", sigmoid=2.3),
    "multiclass": on_numbers(three_classes, objective="multiclass", num_class=3),
    "multiclassova": on_numbers(three_classes, objective="multiclassova", num_class=3, sigmoid=0.7),
    "rf": on_numbers(lambda s: 1e4 * s, **FOREST),
    "rf_binary": on_numbers(two_classes, objective="binary", sigmoid=1.5, **FOREST),
    "rf_multiclass": on_numbers(three_classes, objective="multiclass", num_class=3, **FOREST),
    "rf_gamma": on_numbers(lambda s: 1e15 * positive(s), objective="gamma", **FOREST),
    "dart": on_numbers(boosting="dart", drop_rate=0.5, skip_drop=0),
    "missing_none": on_numbers(use_missing=False),
    "missing_zero": on_numbers(zero_as_missing=True),
    "categories_few": on_categories(4),
    "categories_many": on_categories(90, max_cat_threshold=64),
    "categories_missing_zero": on_categories(12, zero_as_missing=True),
    "categories_only": only_categories,
    "pandas": on_pandas,
    "linear": on_numbers(linear_tree=True),
    "linear_multiclass": on_numbers(three_classes, objective="multiclass", num_class=3, linear_tree=True),
    "linear_categories": on_categories(12, linear_tree=True),
    "one_leaf": on_numbers(min_data_in_leaf=ROWS),
    "one_leaf_among_others": some_one_leaf_trees,
    "no_trees": no_trees,
    "two_decimals": two_decimals,
}


def train(kind):
    return KINDS[kind](np.random.default_rng(zlib.crc32(kind.encode())))


def edge_values(node, dtype):
    """Values of `dtype` at which a split of LightGBM's dump could go wrong."""
    if node["decision_type"] == "==":
        members = [int(member) for member in str(node["threshold"]).split("||")]
        near = [members[0] - 0.3, members[-1] + 0.7, members[-1] + 1, 1000]
        return np.array([*members, *near, 0, -0.5, -1, 3e9, np.nan], dtype)
    centres = np.array([np.clip(node["threshold"], -1e6, 1e6), ZERO_BAND, -ZERO_BAND], dtype)
    beside = [np.nextafter(centres, dtype(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([centres, *beside, np.array([0, -0.0, np.nan], dtype)])


def split_rows(booster, dtype, most=4000):
    """For each split and edge value, a row that reaches the split with that value.

    Rows are drawn from all the edge values, and LightGBM itself says which of them reach a split.
    """
    rng = np.random.default_rng(5)
    pools = [[np.zeros(1, dtype), np.ones(1, dtype)] for _ in range(booster.num_feature())]
    splits = []

    def leaves_below(node, tree):
        if "split_feature" not in node:
            return [node.get("leaf_index", 0)]
        leaves = leaves_below(node["left_child"], tree) + leaves_below(node["right_child"], tree)
        values = edge_values(node, dtype)
        pools[node["split_feature"]].append(values)
        splits.append((tree, leaves, node["split_feature"], values))
        return leaves

    for tree, info in enumerate(booster.dump_model()["tree_info"]):
        leaves_below(info["tree_structure"], tree)
    drawn = np.column_stack([rng.choice(np.unique(np.concatenate(pool)), 1000) for pool in pools])
    drawn[:100][rng.random(drawn[:100].shape) < 0.3] = np.nan
    rows = [drawn[::10]]
    reached = booster.predict(drawn, pred_leaf=True, num_threads=1) if splits else None
    for tree, leaves, feature, values in splits:
        arriving = drawn[np.isin(reached[:, tree], leaves)]
        if len(arriving):
            rows.append(rng.choice(arriving, len(values)))
            rows[-1][:, feature] = values
    return rng.permutation(np.concatenate(rows))[:most]

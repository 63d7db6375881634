"""Faults that people have met in tree models. Those of LightGBM are in test_convert.py."""

import json

import numpy as np
import pytest
import xgboost as xgb

from test_xgboost import assert_converts, assert_library_gives, everywhere
from workshop import Workshop
from xgboost_kinds import as_json, scores_of, split_rows, stored, train


@pytest.fixture
def shop(kilter, tmp_path):
    return Workshop(kilter, tmp_path)


def save_stump(path, x, y, data=None, **parameters):
    parameters = {"max_depth": 1, "eta": 1, "lambda": 0, "base_score": 0, "nthread": 1} | parameters
    booster = xgb.train(parameters, xgb.DMatrix(column(x), y, **(data or {})), 1)
    booster.save_model(path)
    return booster


def column(values):
    return np.array(values, np.float32)[:, None]


def test_a_base_score_becomes_a_logit(shop):
    x = np.arange(40)
    booster = save_stump(shop / "m.json", x, x > 19, objective="binary:logistic", base_score=0.2)
    leaves = np.array(stored(as_json(booster))["trees"][0]["split_conditions"][1:])
    chance = 1 / (1 + np.exp(-np.log(0.2 / 0.8) - leaves))
    np.testing.assert_allclose(booster.inplace_predict(column([0, 39])), chance, atol=1e-6)
    assert_converts(shop, "m.json", column([0, 39]), np.column_stack([1 - chance, chance]))


@pytest.mark.parametrize("kind", ["binary", "parallel", "dart"])
def test_the_best_iteration_is_honoured(shop, kind):
    booster = train(kind, rounds=30)
    booster.best_iteration = 5
    booster.save_model(shop / "m.ubj")
    rows = split_rows(booster[:2])
    expected = scores_of(booster, rows, iteration_range=(0, 6))
    assert not np.allclose(expected, scores_of(booster, rows), atol=1e-3)
    assert_converts(shop, "m.ubj", rows, expected)
    assert "The best iteration is 5" in shop.result["said"]
    assert_library_gives(shop, "m.ubj", rows, expected)


def test_missing_is_not_zero(shop):
    booster = save_stump(shop / "m.json", [0, 1, np.nan] * 10, [1, 2, 2] * 10)
    rows = column([0, -0.0, np.nan])
    assert booster.inplace_predict(rows).tolist() == [1, 1, 2]
    assert_converts(shop, "m.json", rows, column([1, 1, 2]))


@pytest.mark.parametrize("default_left", [0, 1])
def test_xgboosts_category_sets(shop, default_left):
    codes = np.arange(80) % 8
    data = {"feature_types": ["c"], "enable_categorical": True}
    document = as_json(save_stump(shop / "m.json", codes, codes % 3 == 0, data))
    changes = {"categories": [0, 3, 6], "categories_sizes": [3], "default_left": [default_left, 0, 0]}
    stored(document)["trees"][0] |= changes | {"split_conditions": [0.0, 0.0, 1.0]}
    (shop / "m.json").write_text(json.dumps(document))
    rows = column([*range(8), 50, -1, -0.5, 3.7, np.inf, np.nan])
    expected = [1, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1 - default_left]
    assert xgb.Booster(model_file=shop / "m.json").inplace_predict(rows).tolist() == expected
    assert_converts(shop, "m.json", rows, column(expected))


def test_a_division_before_a_split_stays_a_division(shop):
    floats = (np.float32(5).view(np.int32) + np.arange(-20, 20, dtype=np.int32)).view(np.float32)
    threshold = np.float32(5) / np.float32(3)
    goes_left = floats / np.float32(3) <= threshold
    assert (goes_left != (floats * (np.float32(1) / np.float32(3)) <= threshold)).any()
    shop.model(f"""g (float[N, 1] input) => (float[N, 1] y) <float three = {{3}}> {{
      scaled = Div(input, three)
      y = ai.onnx.ml.TreeEnsembleRegressor<
        n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
        nodes_featureids = [0, 0, 0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values = [{float(threshold)}, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0],
        target_weights = [1.0, 2.0]>(scaled) }}""")
    for runtime, outputs in everywhere(shop / "m.onnx", column(floats)):
        assert outputs["y"][:, 0].tolist() == np.where(goes_left, 1, 2).tolist(), runtime

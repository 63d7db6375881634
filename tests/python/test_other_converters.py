"""Forests that skl2onnx and onnxmltools wrote, run natively and compared with their source library."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, tree
from sklearn.base import is_classifier

import kilter

RNG = np.random.default_rng(5)
# Eighths, so that thresholds between them are exact in float32 and no converter can move one.
ROWS = (RNG.integers(-40, 40, (700, 5)) / 8).astype(np.float32)
ROWS[:, 4] = RNG.integers(0, 9, len(ROWS))
SIGNAL = ROWS[:, 0] * ROWS[:, 1] + 4 * np.isin(ROWS[:, 4], [0, 3, 6]) + RNG.normal(size=len(ROWS))
TARGETS = {
    "number": SIGNAL,
    "count": np.abs(SIGNAL).round(),
    "two numbers": np.stack([SIGNAL, ROWS[:, 2]], axis=1),
    "two classes": np.where(SIGNAL > 1, 7, 3),
    "three names": np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-2, 3])],
}


def assert_natively_equal(converted, model, rows):
    for level in range(4):
        session = kilter.InferenceSession(converted.SerializeToString(), level=level)
        for part in (rows, rows[:1]):
            outputs = session.run(None, {session.get_inputs()[0].name: part})
            if not is_classifier(model):
                expected = model.predict(part).reshape(len(part), -1)
                np.testing.assert_allclose(outputs[0].reshape(expected.shape), expected, rtol=1e-5, atol=1e-5)
                continue
            labels, scores = outputs
            if isinstance(scores, list):
                scores = [[row[name] for name in model.classes_] for row in scores]
            expected = model.predict_proba(part)
            np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5)
            clear = np.diff(np.sort(expected)[:, -2:])[:, 0] > 1e-4
            np.testing.assert_array_equal(labels[clear], model.predict(part)[clear])


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (tree.DecisionTreeRegressor, "two numbers"),
        (tree.DecisionTreeClassifier, "two classes"),
        (ensemble.RandomForestRegressor, "number"),
        (ensemble.RandomForestRegressor, "two numbers"),
        (ensemble.RandomForestClassifier, "two classes"),
        (ensemble.RandomForestClassifier, "three names"),
        (ensemble.ExtraTreesClassifier, "three names"),
        (ensemble.GradientBoostingRegressor, "number"),
        (ensemble.GradientBoostingClassifier, "two classes"),
        (ensemble.GradientBoostingClassifier, "three names"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx(kind, target, dtype):
    size = {"n_estimators": 12} if "n_estimators" in kind().get_params() else {}
    model = kind(random_state=0, **size).fit(ROWS[:500], TARGETS[target][:500])
    rows = ROWS.astype(dtype)
    assert_natively_equal(skl2onnx.to_onnx(model, rows[:1]), model, rows)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("kind", "target", "settings", "options"),
    [
        (lightgbm.LGBMClassifier, "two classes", {}, {}),
        (lightgbm.LGBMClassifier, "two classes", {}, {"zipmap": False}),
        (lightgbm.LGBMClassifier, "three names", {}, {}),
        (lightgbm.LGBMRegressor, "number", {}, {"split": 5}),
        (lightgbm.LGBMRegressor, "count", {"objective": "poisson"}, {}),
        (
            lightgbm.LGBMRegressor,
            "number",
            {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
            {},
        ),
    ],
)
def test_onnxmltools(kind, target, settings, options):
    rows = ROWS.copy()
    rows[::7, 1] = np.nan
    # onnxmltools divides a random forest's sum by 100, however many trees it has.
    model = kind(n_estimators=100, num_leaves=8, min_data_per_group=10, n_jobs=1, verbose=-1, **settings)
    model.fit(rows[:500], TARGETS[target][:500], categorical_feature=[4])
    inputs = [("x", FloatTensorType([None, 5]))]
    assert_natively_equal(onnxmltools.convert_lightgbm(model, initial_types=inputs, **options), model, rows)
